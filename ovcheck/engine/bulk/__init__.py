"""What only long sweeps need, and so loads late."""
