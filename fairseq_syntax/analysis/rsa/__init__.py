"""How alike two BERTs are, layer by layer."""
