"""The data folder: its formats, vocabularies, datasets and collation."""
