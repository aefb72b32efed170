"""Chooses the rows of the table of points."""
