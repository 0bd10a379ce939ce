"""What fairseq's decoding commands read and write besides a data folder."""
