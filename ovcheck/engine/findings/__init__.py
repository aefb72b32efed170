"""Turns counted failures into findings: confirmed, shrunk and with a cause."""
