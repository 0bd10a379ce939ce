"""A linear map that is quick for the few rows of a search step."""

import torch
from torch import Tensor

_FEW, _BLOCK = 256, 64


def linear(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """As torch's, for `inputs` [N, in]. `bias` is [out] or [N, out].

    With few rows, MKL spends its time on rearranging `weight`. It does that sooner for a batch of
    blocks that each fit in the cache.
    """
    blocks, rest = divmod(len(weight), _BLOCK)
    is_mkl = inputs.device.type == "cpu" and torch.backends.mkl.is_available()
    if not (is_mkl and blocks and 0 < len(inputs) <= _FEW) or torch.is_grad_enabled():
        return torch.addmm(bias, inputs, weight.t())
    sums = inputs.new_empty(len(inputs), len(weight)).copy_(bias)
    whole = len(weight) - rest
    products = inputs.expand(blocks, -1, -1).bmm(weight[:whole].view(blocks, _BLOCK, -1).mT)
    sums[:, :whole].view(-1, blocks, _BLOCK).add_(products.transpose(0, 1))
    if rest:
        sums[:, whole:] += inputs @ weight[whole:].t()
    return sums
