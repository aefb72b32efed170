"""The runtimes, each kept in a process of its own."""
