"""One module a command: arguments and exit codes only."""
