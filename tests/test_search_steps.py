"""The quick product of a search step against torch's own."""

import pytest
import torch
from torch.nn import functional as F

from fairseq_syntax.modules.linear import linear


@pytest.mark.parametrize("rows", [0, 1, 7, 300])
def test_the_product_of_few_rows_or_many_is_torchs(rows):
    torch.manual_seed(0)
    factors = torch.randn(rows, 20)[:, :9], torch.randn(5, 30)[:, 3:12], torch.randn(5)
    with torch.no_grad():
        torch.testing.assert_close(linear(*factors), F.linear(*factors))
