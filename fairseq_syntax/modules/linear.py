"""Matrix products that are quick for the few rows of a search step.

A CPU's library spends much of such a product on rearranging the weight and on sharing out the work.
Four products with a quarter of the weight each take a fifth less time.
"""

import torch
from torch import Tensor


def prefers_quarters(inputs: Tensor) -> bool:
    return inputs.device.type == "cpu" and not torch.is_grad_enabled()


def quarters(inputs: Tensor, weight: Tensor, start: Tensor) -> Tensor:
    """`start` + `inputs` [N, in] times each quarter of `weight` [out, in], as [4, N, out / 4]."""
    return start.baddbmm(inputs.expand(4, -1, -1), weight.unflatten(0, (4, -1)).mT)
