"""Trees for finished translations, or for given words, from a tagger."""
