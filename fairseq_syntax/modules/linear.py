"""A linear map that is quick for the few rows of a search step."""

import torch
from torch import Tensor
from torch.nn import functional as F

_FEW = 64


def linear(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """As torch's, for `inputs` [N, in].

    With few rows the time goes into reading `weight`, which a CPU does sooner as the left factor.
    """
    if len(inputs) > _FEW or inputs.device.type != "cpu":
        return F.linear(inputs, weight, bias)
    return torch.addmm(bias.unsqueeze(1), weight, inputs.t()).t()
