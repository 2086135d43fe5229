"""Read what is live, then plan. The program and the command line both start here."""
