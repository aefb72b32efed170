"""The Report, and one renderer a format."""
