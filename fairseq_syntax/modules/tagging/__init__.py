"""The heads that read syntax off a Transformer's or BERT's states."""
