"""The net input's `graph`: the source's wordpieces and, if the model needs them, dependencies."""

from collections.abc import Sequence

from torch import Tensor

from fairseq_syntax.data.bert_tokenizer import BertSpec
from fairseq_syntax.data.dependencies import DependencyBatch, collate_dependencies
from fairseq_syntax.data.wordpieces import WordpieceBatch, collate_wordpieces


class GraphBatch(WordpieceBatch, DependencyBatch):
    """The two number the batch's words alike."""


def collate_graphs(
    pieces: Sequence[Tensor], words: Sequence[Tensor], is_token: Tensor, bert: BertSpec
) -> GraphBatch:
    """Both at once, from EncodedGraphs. `is_token` [B, S] is False at the source's padding."""
    wordpieces = collate_wordpieces(pieces, words, is_token, bert)
    return {**wordpieces, **collate_dependencies(pieces, words)}
