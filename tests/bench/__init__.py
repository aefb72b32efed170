"""`make bench`: speed and memory, as ratios measured in one run. One module a suite."""
