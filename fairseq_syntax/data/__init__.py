"""Preprocessing, the on-disk format, datasets and collation."""
