"""The quick product of a search step against torch's own."""

import pytest
import torch

from fairseq_syntax.modules.tree.recurrence import Recurrence


@pytest.mark.parametrize("rows", [3, 800])
def test_a_step_of_few_rows_or_many_is_torchs(rows):
    torch.manual_seed(0)
    recurrence, inputs = Recurrence(5, 32, 2, 0), torch.randn(rows, 2, 5)
    state = torch.zeros(rows, recurrence.state_dim)
    with torch.no_grad():
        state = recurrence.step(inputs[:, 1], recurrence.step(inputs[:, 0], state))
        torch.testing.assert_close(recurrence.output(state), recurrence.lstm(inputs)[0][:, 1])
