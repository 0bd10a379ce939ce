"""Codecs turn natural text into the ids of a dictionary, and back."""
