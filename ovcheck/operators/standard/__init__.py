"""Each module lists one family of operators in OPERATORS. The registry finds them all."""
