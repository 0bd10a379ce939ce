"""Reading checkpoints without running their code, and writing them whole."""
