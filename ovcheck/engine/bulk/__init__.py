"""Large sweeps, on all cores."""
