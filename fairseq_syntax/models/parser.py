"""Seq2DRNN as a constituency parser: flags, presets and assembly."""

from dataclasses import dataclass
from typing import Any

import torch
from fairseq.dataclass import FairseqDataclass
from torch import Tensor, nn

from fairseq_syntax.data.annotations.wordpieces import WordpieceBatch
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.lstm_encoder import BiLSTMEncoder
from fairseq_syntax.models.presets import Switch, option, register_preset
from fairseq_syntax.models.pretrained.bert import BertConfig, build_task_bert
from fairseq_syntax.models.syntax_model import Task
from fairseq_syntax.models.tree_model import TreeModel, build_head
from fairseq_syntax.modules.embedding import ScaledEmbedding
from fairseq_syntax.modules.tree.word_context import EncoderOut, NextWordContext
from fairseq_syntax.modules.tree_decoder import TreeDecoder
from fairseq_syntax.modules.word_embedders import BertEmbedder, PieceEmbedder


@dataclass
class ParserConfig(FairseqDataclass):
    """The defaults are the paper's sizes for parsing."""

    encoder_embed_dim: int = option(256, "width of the words' vectors")
    encoder_hidden_size: int = option(256, "width of each direction of the encoder")
    encoder_layers: int = option(3, "layers of the encoder")
    decoder_embed_dim: int = option(256, "width of the decoder's embeddings")
    decoder_hidden_size: int = option(256, "width of the decoder's recurrences")
    decoder_layers: int = option(3, "layers of each of the decoder's recurrences")
    dropout: float = option(0.3, "dropout probability")
    word_dropout: float = option(0.1, "subword dropout; with BERT, feature dropout")
    syntactic_connection: Switch = option("on", "a first child sees its parent's elder siblings")
    next_word: Switch = option("on", "the decoder reads the next input word; off is the paper's")
    word_context: Switch = option("on", "with --next-word off, a node sees the words to its left")
    promise_context: Switch = option("off", "each node sees which of its ancestors have a sibling")


@dataclass
class BertParserConfig(BertConfig, ParserConfig):
    """A parser's flags, and BERT's."""


class WordEncoder(BiLSTMEncoder):
    """The bidirectional LSTM over whole words."""

    def forward(
        self, src_tokens: Tensor, src_lengths: Tensor, graph: WordpieceBatch | None = None
    ) -> EncoderOut:
        """States [W + 1, B, 2H] and a mask [B, W + 1], True at padding, which is on the right."""
        words, counts = self.embed_tokens(src_tokens, graph)
        padding = torch.arange(words.size(1), device=words.device) >= counts.unsqueeze(1)
        states = self.read(words.transpose(0, 1), counts)
        return {"encoder_out": [self.dropout(states)], "encoder_padding_mask": [padding]}


class ParserModel(TreeModel):
    """A sentence to its own tree, with one leaf for each word."""

    @classmethod
    def build_model(cls, cfg: Any, task: Task) -> "ParserModel":
        if not getattr(task, "is_parsing", False):
            raise InputError(f"{cfg._name} needs --task constituency_parsing")
        vocabulary, has_bert = task.vocabularies.require_trees(), hasattr(cfg, "bert")
        sizes = cfg.encoder_hidden_size, cfg.encoder_layers
        encoder = WordEncoder(task.source_dictionary, _embedder(cfg, task), *sizes, cfg.dropout)
        # A decoder that is told each word need not spell it: to it, they are all <unk>.
        is_told, words = cfg.next_word == "on", vocabulary.words
        dim = cfg.decoder_embed_dim
        embed_words = ScaledEmbedding(words.nspecial if is_told else len(words), dim)
        context = NextWordContext(encoder.output_dim, dim) if is_told else cfg.word_context == "on"
        decoder = TreeDecoder(
            embed_words,
            build_head(vocabulary, embed_words, tied=not is_told),
            source_dim=encoder.output_dim,
            hidden_dim=cfg.decoder_hidden_size,
            layers=cfg.decoder_layers,
            dropout=cfg.dropout,
            syntactic_connection=cfg.syntactic_connection == "on",
            word_context=context,
            promise_context=cfg.promise_context == "on",
        )
        return cls(encoder, decoder, task.vocabularies.fingerprints(trees=True, graphs=has_bert))


def _embedder(cfg: Any, task: Task) -> nn.Module:
    if not hasattr(cfg, "bert"):
        return PieceEmbedder(task.vocabularies.source, cfg.encoder_embed_dim, cfg.word_dropout)
    if not task.vocabularies.wordpieces:
        raise InputError(f"{cfg._name} needs a treebank that was preprocessed with --bert NAME")
    return BertEmbedder(build_task_bert(cfg, task), cfg.encoder_embed_dim, cfg.word_dropout)


_SMALL = {
    "encoder_embed_dim": 160,
    "encoder_hidden_size": 160,
    "encoder_layers": 2,
    "decoder_embed_dim": 160,
    "decoder_hidden_size": 160,
    "decoder_layers": 1,
}
for _name, _config in (("seq2drnn_parser", ParserConfig), ("bert_parser", BertParserConfig)):
    register_preset(_name, ParserModel, _config)
    register_preset(f"{_name}_small", ParserModel, _config, **_SMALL)
