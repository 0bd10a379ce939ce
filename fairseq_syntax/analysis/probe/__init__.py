"""Which dependency relations a GAT can learn from BERT's word vectors."""
