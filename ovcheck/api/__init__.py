"""What the command line and Python callers share, and the public functions. Light to import."""
