"""Timing cases: check the outputs, time the calls, then judge growth and slowness."""
