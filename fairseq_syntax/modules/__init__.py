"""Plain torch modules: they take sizes and submodules, and know nothing of flags.

Shapes use B sentences, S source positions, T target positions, N tree nodes, E for the embedding
width and H for the hidden width. A padding mask is True at padding.
"""
