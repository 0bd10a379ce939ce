"""Search for trees.

A *slot* is a place where a node is owed: the first child of an open phrase, or a promised sibling.
Filling one decides a node (leaf or phrase, with or without a sibling, and its label), which leaves
up to two new slots in its place.

A *hypothesis* is a sequence of words, as in fairseq. It carries a few *partial trees*, each of
which has those words as its leaves so far.
"""
