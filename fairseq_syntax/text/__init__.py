"""Natural text: its sentences, words and subwords, and how a parse is fitted to it."""
