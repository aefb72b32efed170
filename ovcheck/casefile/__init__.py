"""Case files, read into variants and written from findings."""
