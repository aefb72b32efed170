"""Case files, and the variants and points that they describe."""
