"""What scripts and notebooks call. docs/api.md describes it."""
