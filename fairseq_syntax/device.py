"""Where our own commands run their models."""


def choose_device(cpu: bool) -> str:
    """A GPU if there is one, unless `--cpu` was given."""
    import torch

    return "cuda" if torch.cuda.is_available() and not cpu else "cpu"
