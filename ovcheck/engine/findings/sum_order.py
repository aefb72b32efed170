"""Causes that lie in the order in which a long sum is added up."""

from ovcheck.engine.findings.simulation import Cause

CAUSES: tuple[Cause, ...] = ()
