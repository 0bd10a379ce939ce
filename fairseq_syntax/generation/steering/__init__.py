"""Steering: what a user fixes about an output, and the masks that hold a search to it."""
