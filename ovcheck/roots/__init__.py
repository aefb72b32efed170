"""Finds each finding's trigger by experiment, and from that the id of its fault."""
