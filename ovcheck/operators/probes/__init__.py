"""Probes by kind of hazard, shared among the families."""
