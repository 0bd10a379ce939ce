import pytest
import torch

from fairseq_syntax.modules.dropout import Dropout


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("p", [0.1, 0.75])
def test_it_drops_each_element_independently_and_scales_the_rest(p, dtype):
    torch.manual_seed(0)
    inputs = torch.ones(3, 33_335, dtype=dtype, requires_grad=True)
    outputs = Dropout(p)(inputs.t())
    assert outputs.unique().tolist() == pytest.approx([0, 1 / (1 - p)], rel=0.01)
    dropped = (outputs == 0).flatten()[:100_000].view(-1, 4).float()  # A row is one draw.
    expected = torch.full((4, 4), p * p).fill_diagonal_(p)
    torch.testing.assert_close(dropped.t() @ dropped / len(dropped), expected, atol=0.01, rtol=0)
    outputs.sum().backward()
    assert torch.equal(inputs.grad.t(), outputs)


def test_it_follows_the_seed_and_does_nothing_at_inference():
    inputs, layer = torch.rand(50), Dropout(0.5)
    first, again, other = (torch.manual_seed(seed) and layer(inputs) for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(layer.eval()(inputs), inputs)
