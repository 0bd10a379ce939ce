"""The net input's `graph`: the source's wordpieces and, if the model needs them, dependencies."""

from collections.abc import Sequence

from torch import Tensor

from fairseq_syntax.data.annotations.dependencies import DependencyBatch, collate_dependencies
from fairseq_syntax.data.annotations.wordpieces import WordpieceBatch, collate_wordpieces
from fairseq_syntax.data.codecs.bert_tokenizer import BertSpec


class GraphBatch(WordpieceBatch, DependencyBatch):
    """The two number the batch's words alike."""


def collate_graphs(
    pieces: Sequence[Tensor], words: Sequence[Tensor], is_token: Tensor, bert: BertSpec
) -> GraphBatch:
    """Both at once, from EncodedGraphs. `is_token` [B, S] is False at the source's padding."""
    wordpieces = collate_wordpieces(pieces, words, is_token, bert)
    return {**wordpieces, **collate_dependencies(pieces, words)}
