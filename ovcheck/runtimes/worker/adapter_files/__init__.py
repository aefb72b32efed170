"""Adapter files, as docs/runtimes.md describes them. A repro script holds one whole, so each stands alone."""
