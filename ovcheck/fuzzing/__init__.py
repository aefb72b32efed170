"""`ovcheck fuzz`: makes small graphs, screens them, and shrinks those that fail."""
