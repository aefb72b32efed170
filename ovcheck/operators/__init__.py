"""One record an operator: references, budget, domain and probes."""
