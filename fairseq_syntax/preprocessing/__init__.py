"""`fairseq-syntax preprocess`: from text and its parses to a data folder."""
