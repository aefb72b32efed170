"""What the engine runs: variants, experiments and their points. Knows no YAML."""
