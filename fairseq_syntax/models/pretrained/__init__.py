"""Starting from a trained model: BERT, or the user's own Transformer."""
