"""Annotations are what is stored about a sentence besides its tokens, such as its tree."""
