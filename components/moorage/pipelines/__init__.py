"""`pipeline`: the files that run a project on a CI service."""
