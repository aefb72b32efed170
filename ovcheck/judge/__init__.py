"""Pure numpy: what a truth allows, verdicts and onsets."""
