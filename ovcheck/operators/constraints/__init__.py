"""What the spec demands of ranks, shapes and attributes, a family of operators a module."""
