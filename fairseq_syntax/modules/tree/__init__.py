"""The parts of the tree decoders."""
