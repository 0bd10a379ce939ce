"""Seq2DRNN and SynC (Gū, Shavarani and Sarkar 2018): flags, presets and assembly."""

from dataclasses import dataclass
from typing import Any

from fairseq_syntax.data.annotations.tree_vocabulary import TreeVocabulary
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.lstm_encoder import BiLSTMEncoder, LexicalEncoder
from fairseq_syntax.models.presets import Switch, option, register_preset
from fairseq_syntax.models.syntax_model import Task, vocabularies_of
from fairseq_syntax.models.tree_model import (
    ControlConfig,
    TreeModel,
    build_head,
    check_shared_embeddings,
)
from fairseq_syntax.modules.embedding import ScaledEmbedding
from fairseq_syntax.modules.tree.attentive_decoder import AttentiveContext, AttentiveTreeDecoder
from fairseq_syntax.modules.tree.doubly_recurrent import DoublyRecurrentDecoder
from fairseq_syntax.modules.tree_decoder import TreeDecoder


@dataclass
class Seq2DRNNConfig(ControlConfig):
    """The defaults are the paper's sizes."""

    encoder_embed_dim: int = option(256, "width of the source embeddings")
    encoder_hidden_size: int = option(256, "width of each direction of the encoder")
    encoder_layers: int = option(2, "layers of the encoder")
    decoder_embed_dim: int = option(256, "width of the word and phrase embeddings")
    decoder_hidden_size: int = option(256, "width of the decoder's recurrences")
    decoder_layers: int = option(2, "layers of each of the decoder's recurrences")
    tree_hidden_size: int = option(0, "width of the tree's recurrences (default: the decoder's)")
    tree_layers: int = option(0, "layers of the tree's recurrences (default: the decoder's)")
    dropout: float = option(0.2, "dropout probability")
    syntactic_connection: Switch = option("off", "a first child sees its parent's elder siblings")
    word_context: Switch = option("off", "each node sees the words to its left")
    promise_context: Switch = option("on", "each node sees which of its ancestors have a sibling")
    share_decoder_input_output_embed: bool = option(False, "tie the target and output embeddings")
    share_all_embeddings: bool = option(False, "tie the source embeddings too (joined dictionary)")
    position_prior: Switch = option("off", "attention leans towards a node's place in the sentence")


class Seq2DRNNModel(TreeModel):
    """A bidirectional LSTM under the tree decoder."""

    encoder_type: type[BiLSTMEncoder] = BiLSTMEncoder

    @classmethod
    def build_model(cls, cfg: Seq2DRNNConfig, task: Task) -> "Seq2DRNNModel":
        vocabularies = vocabularies_of(task, cfg)
        vocabulary, source = vocabularies.require_trees(), vocabularies.source.dictionary
        embed_words = ScaledEmbedding(len(vocabulary.words), cfg.decoder_embed_dim)
        if cfg.share_all_embeddings:
            check_shared_embeddings(cfg, task)
            embed_source = embed_words
        else:
            embed_source = ScaledEmbedding(len(source), cfg.encoder_embed_dim)
        encoder = cls.encoder_type(
            source, embed_source, cfg.encoder_hidden_size, cfg.encoder_layers, cfg.dropout
        )
        decoder = cls.build_decoder(cfg, vocabulary, embed_words, encoder.output_dim)
        return cls(encoder, decoder, vocabularies.fingerprints(trees=True), cfg.syntax_control)

    @staticmethod
    def build_decoder(
        cfg: Seq2DRNNConfig, trees: TreeVocabulary, embed_words: ScaledEmbedding, source_dim: int
    ) -> DoublyRecurrentDecoder:
        if cfg.position_prior == "on" and cfg.word_context != "on":
            raise InputError("--position-prior on needs --word-context on")
        tied = cfg.share_decoder_input_output_embed or cfg.share_all_embeddings
        return TreeDecoder(
            embed_words,
            build_head(trees, embed_words, tied),
            layers=cfg.decoder_layers,
            position_prior=cfg.position_prior == "on",
            word_context=cfg.word_context == "on",
            promise_context=cfg.promise_context == "on",
            **_decoder_settings(cfg, source_dim),
        )


class AttentiveModel(Seq2DRNNModel):
    """The same, with a word context that reads the source. Its embeddings are always tied."""

    encoder_type = LexicalEncoder

    @staticmethod
    def build_decoder(
        cfg: Seq2DRNNConfig, trees: TreeVocabulary, embed_words: ScaledEmbedding, source_dim: int
    ) -> DoublyRecurrentDecoder:
        if cfg.word_context != "on" or cfg.promise_context == "on":
            raise InputError(
                "seq2drnn_attn takes neither --word-context off nor --promise-context on: "
                "its word context reads the source, and its phrases promise no siblings"
            )
        sizes = cfg.decoder_embed_dim, cfg.decoder_hidden_size, source_dim, cfg.decoder_layers + 1
        context = AttentiveContext(*sizes, cfg.dropout, cfg.position_prior == "on")
        labels = len(trees.phrases), len(trees.tags)
        settings = _decoder_settings(cfg, source_dim)
        return AttentiveTreeDecoder(embed_words, *labels, word_context=context, **settings)


def _decoder_settings(cfg: Seq2DRNNConfig, source_dim: int) -> dict[str, Any]:
    return {
        "source_dim": source_dim,
        "hidden_dim": cfg.decoder_hidden_size,
        "dropout": cfg.dropout,
        "syntactic_connection": cfg.syntactic_connection == "on",
        "tree_dim": cfg.tree_hidden_size or cfg.decoder_hidden_size,
        "tree_layers": cfg.tree_layers or cfg.decoder_layers,
    }


_SYNC = {"syntactic_connection": "on", "word_context": "on"}
_SMALL = {
    "encoder_embed_dim": 128,
    "encoder_hidden_size": 128,
    "encoder_layers": 1,
    "decoder_embed_dim": 128,
    "decoder_hidden_size": 128,
    "decoder_layers": 1,
}
_FAST = {"tree_hidden_size": 64, "tree_layers": 1}
_ATTN = _SYNC | _FAST | {"position_prior": "on", "promise_context": "off"}
register_preset("seq2drnn", Seq2DRNNModel, Seq2DRNNConfig)
register_preset("seq2drnn_small", Seq2DRNNModel, Seq2DRNNConfig, **_SMALL)
register_preset("seq2drnn_sync", Seq2DRNNModel, Seq2DRNNConfig, **_SYNC)
register_preset("seq2drnn_sync_fast", Seq2DRNNModel, Seq2DRNNConfig, **_SYNC, **_FAST)
register_preset("seq2drnn_sync_small", Seq2DRNNModel, Seq2DRNNConfig, **_SYNC, **_SMALL)
register_preset("seq2drnn_attn", AttentiveModel, Seq2DRNNConfig, **_ATTN)
register_preset("seq2drnn_attn_small", AttentiveModel, Seq2DRNNConfig, **_ATTN, **_SMALL)
