"""Model folders, which `fairseq-syntax export` makes for sharing."""
