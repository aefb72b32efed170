"""Adapter files (docs/reference/runtimes.md). A repro script holds one whole, so each stands alone."""
