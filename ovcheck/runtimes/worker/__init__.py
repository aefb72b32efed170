"""The code inside a runner process.

It also runs under other environments' Pythons (3.9 and later), so it imports only the standard
library, numpy and one runtime, and its own modules by relative import.
"""
