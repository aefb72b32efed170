"""What a check found, as typed data with no prose."""
