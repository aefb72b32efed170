"""Which findings are one fault, and which faults are already known upstream."""
