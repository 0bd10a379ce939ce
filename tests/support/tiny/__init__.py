"""Tiny models and parses, and the slow references that the fast paths are held to."""
