"""Seq2DRNN and SynC (Gū, Shavarani and Sarkar 2018): flags, presets and assembly."""

from dataclasses import dataclass

from fairseq.dataclass import FairseqDataclass

from fairseq_syntax.errors import InputError
from fairseq_syntax.models.lstm_encoder import BiLSTMEncoder
from fairseq_syntax.models.presets import Switch, option, register_preset
from fairseq_syntax.models.syntax_model import Task, vocabularies_of
from fairseq_syntax.models.tree_model import TreeModel, build_head, check_shared_embeddings
from fairseq_syntax.modules.embedding import ScaledEmbedding
from fairseq_syntax.modules.tree_decoder import TreeDecoder


@dataclass
class Seq2DRNNConfig(FairseqDataclass):
    """The defaults are the paper's sizes."""

    encoder_embed_dim: int = option(256, "width of the source embeddings")
    encoder_hidden_size: int = option(256, "width of each direction of the encoder")
    encoder_layers: int = option(2, "layers of the encoder")
    decoder_embed_dim: int = option(256, "width of the word and phrase embeddings")
    decoder_hidden_size: int = option(256, "width of the decoder's recurrences")
    decoder_layers: int = option(2, "layers of each of the decoder's recurrences")
    tree_hidden_size: int = option(0, "another width for the ancestral and fraternal recurrences")
    tree_layers: int = option(0, "another number of layers for those two")
    dropout: float = option(0.2, "dropout probability")
    syntactic_connection: Switch = option("off", "a first child sees its parent's elder siblings")
    word_context: Switch = option("off", "each node sees the words to its left")
    promise_context: Switch = option("on", "each node sees which of its ancestors have a sibling")
    share_decoder_input_output_embed: bool = option(False, "tie the target and output embeddings")
    share_all_embeddings: bool = option(False, "tie the source embeddings too (joined dictionary)")
    position_prior: Switch = option("off", "attention leans towards a node's place in the sentence")


class Seq2DRNNModel(TreeModel):
    """A bidirectional LSTM under the tree decoder."""

    @classmethod
    def build_model(cls, cfg: Seq2DRNNConfig, task: Task) -> "Seq2DRNNModel":
        if cfg.position_prior == "on" and cfg.word_context != "on":
            raise InputError("--position-prior on needs --word-context on")
        vocabularies = vocabularies_of(task, cfg)
        vocabulary, source = vocabularies.require_trees(), vocabularies.source.dictionary
        embed_words = ScaledEmbedding(len(vocabulary.words), cfg.decoder_embed_dim)
        if cfg.share_all_embeddings:
            check_shared_embeddings(cfg, task)
            embed_source = embed_words
        else:
            embed_source = ScaledEmbedding(len(source), cfg.encoder_embed_dim)
        encoder = BiLSTMEncoder(
            source, embed_source, cfg.encoder_hidden_size, cfg.encoder_layers, cfg.dropout
        )
        tied = cfg.share_decoder_input_output_embed or cfg.share_all_embeddings
        decoder = TreeDecoder(
            embed_words,
            build_head(vocabulary, embed_words, tied),
            source_dim=encoder.output_dim,
            hidden_dim=cfg.decoder_hidden_size,
            layers=cfg.decoder_layers,
            dropout=cfg.dropout,
            syntactic_connection=cfg.syntactic_connection == "on",
            word_context=cfg.word_context == "on",
            promise_context=cfg.promise_context == "on",
            tree_dim=cfg.tree_hidden_size,
            tree_layers=cfg.tree_layers,
            position_prior=cfg.position_prior == "on",
        )
        return cls(encoder, decoder, vocabularies.fingerprints(trees=True))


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
register_preset("seq2drnn", Seq2DRNNModel, Seq2DRNNConfig)
register_preset("seq2drnn_small", Seq2DRNNModel, Seq2DRNNConfig, **_SMALL)
register_preset("seq2drnn_sync", Seq2DRNNModel, Seq2DRNNConfig, **_SYNC)
register_preset("seq2drnn_sync_fast", Seq2DRNNModel, Seq2DRNNConfig, **_SYNC, **_FAST)
register_preset("seq2drnn_sync_small", Seq2DRNNModel, Seq2DRNNConfig, **_SYNC, **_SMALL)
