"""How translations suffer as source nouns become unknown."""
