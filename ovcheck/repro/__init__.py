"""Scripts that show a finding with only numpy and the runtime."""
