"""The quick product of a search step against torch's own."""

import pytest
import torch
from torch.nn import functional as F

from fairseq_syntax.modules.linear import linear
from fairseq_syntax.modules.recurrence import Recurrence


@pytest.mark.parametrize("rows", [0, 1, 7, 300])
@pytest.mark.parametrize("outputs", [5, 8])
def test_the_product_of_few_rows_or_many_is_torchs(rows, outputs):
    torch.manual_seed(0)
    factors = torch.randn(rows, 20)[:, :9], torch.randn(outputs, 30)[:, 3:12], torch.randn(outputs)
    with torch.no_grad():
        torch.testing.assert_close(linear(*factors), F.linear(*factors))


@pytest.mark.parametrize("rows", [3, 800])
def test_a_step_of_few_rows_or_many_is_torchs(rows):
    torch.manual_seed(0)
    recurrence, inputs = Recurrence(5, 32, 2, 0), torch.randn(rows, 2, 5)
    state = torch.zeros(rows, recurrence.state_dim)
    with torch.no_grad():
        state = recurrence.step(inputs[:, 1], recurrence.step(inputs[:, 0], state))
        torch.testing.assert_close(recurrence.output(state), recurrence.lstm(inputs)[0][:, 1])
