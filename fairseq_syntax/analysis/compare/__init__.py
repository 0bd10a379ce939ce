"""Systems against a baseline: where they differ, and whether that is more than chance."""
