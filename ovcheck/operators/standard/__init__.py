"""Each module lists one family of operators in OPERATORS, and `families.py` has their names."""
