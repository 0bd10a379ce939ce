"""The quick products of a search step against torch's own."""

from unittest import mock

import pytest
import torch
from tiny_trees import SWITCHES, make_model, make_task, make_transformer
from torch.nn import functional as F

from fairseq_syntax.modules.fixed_steps import fixed_steps
from fairseq_syntax.modules.linear import linear

TASK = make_task()


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize("rows", [0, 1, 7, 300])
def test_the_product_of_few_rows_or_many_is_torchs(rows):
    torch.manual_seed(0)
    factors = torch.randn(rows, 20)[:, :9], torch.randn(5, 30)[:, 3:12], torch.randn(5)
    torch.testing.assert_close(linear(*factors), F.linear(*factors))


def assert_steps_fit(decoder):
    steps, state = fixed_steps(decoder), torch.randn(8, decoder.ancestral.state_dim)
    label, bit = torch.arange(8) % 4, torch.arange(8) < 4
    word = torch.arange(8) + 3
    label_or_word = word.where(bit, label)
    features = torch.randn(8, decoder.join.out_features)
    torch.testing.assert_close(
        [
            steps.below(state, label, bit),
            steps.next_sibling(state, label_or_word, bit),
            steps.after_word(state, word),
            steps.word_logits(features, bit),
        ],
        [
            decoder.below(state, label, bit, None),
            decoder.next_sibling(state, label_or_word, bit, None),
            decoder.words.step(decoder.embed_words(word), state),
            decoder.head.labels(features, bit, of_leaves=True),
        ],
    )


def test_fixed_steps_are_kept_until_any_weight_that_they_hold_changes():
    decoder = make_model(TASK, SWITCHES[-1]).decoder
    assert_steps_fit(decoder)
    assert fixed_steps(decoder) is fixed_steps(decoder)
    for weight in decoder.state_dict().values():
        weight.data += 0.1  # As fairseq's optimisers do, between two rounds of --eval-bleu.
        assert_steps_fit(decoder)


def test_there_are_no_fixed_steps_where_they_would_be_wrong_or_large():
    assert fixed_steps(make_transformer(TASK).decoder) is None
    decoder = make_model(TASK, SWITCHES[-1]).decoder
    with torch.enable_grad():
        assert fixed_steps(decoder) is None
    with mock.patch("fairseq_syntax.modules.fixed_steps._LARGEST", 100):
        assert fixed_steps(decoder) is None
