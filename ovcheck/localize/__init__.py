"""`ovcheck model`: finds the nodes of a model that a provider gets wrong (docs/judging/models.md)."""
