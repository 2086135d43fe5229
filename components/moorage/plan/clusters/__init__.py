"""Which cluster each name of a stack stands for."""
