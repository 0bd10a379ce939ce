"""Decoding: the search over trees, its steering, and the tagger's search."""
