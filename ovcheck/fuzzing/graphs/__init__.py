"""Makes the graphs. Each depends only on a seed and its number."""
