"""Plan how far a change gets in this run, and by which steps."""
