"""The code inside a timed process."""
