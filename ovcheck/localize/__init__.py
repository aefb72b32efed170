"""`ovcheck model`: finds the nodes of a model that a provider gets wrong (docs/guide/models.md)."""
