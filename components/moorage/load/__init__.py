"""From the files of a stack to a validated `Stack`."""
