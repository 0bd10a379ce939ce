"""The tree decoder with a Transformer as its word context: flags, presets and assembly."""

from dataclasses import dataclass
from typing import Any

from fairseq import utils
from fairseq.dataclass import ChoiceEnum, FairseqDataclass
from fairseq.models.transformer import Embedding, TransformerConfig, TransformerEncoderBase

from fairseq_syntax.errors import InputError
from fairseq_syntax.models.presets import Switch, option, register_preset
from fairseq_syntax.models.pretrained.warm_start import start_from_transformer, take_flags
from fairseq_syntax.models.sgb.model import DUAL, SMALL, SGBConfig, build_sgb_encoder
from fairseq_syntax.models.stock_config import (
    SMALL_TRANSFORMER,
    check_heads,
    flag_names,
    freeze_unused_copies,
    transformer_config,
)
from fairseq_syntax.models.syntax_model import Task, vocabularies_of
from fairseq_syntax.models.tree_model import (
    ControlConfig,
    TreeModel,
    build_head,
    check_shared_embeddings,
)
from fairseq_syntax.modules.embedding import ScaledEmbedding
from fairseq_syntax.modules.tree.transformer_context import TransformerContext
from fairseq_syntax.modules.tree_decoder import TreeDecoder

Activation: Any = ChoiceEnum(utils.get_available_activation_fns())


@dataclass
class TreeLayersConfig(ControlConfig):
    """The part of the decoder that a Transformer lacks."""

    tree_hidden_size: int = option(256, "width of the ancestral and fraternal recurrences")
    tree_layers: int = option(1, "layers of the ancestral and fraternal recurrences")
    syntactic_connection: Switch = option("on", "a first child sees its parent's elder siblings")
    promise_context: Switch = option("off", "each node sees which of its ancestors have a sibling")


@dataclass
class StockConfig(FairseqDataclass):
    """The flags of fairseq's own `transformer` that shape its weights, with its defaults."""

    encoder_embed_dim: int = option(512, "width of the encoder")
    encoder_ffn_embed_dim: int = option(2048, "width of the encoder's feed-forward blocks")
    encoder_layers: int = option(6, "layers of the encoder")
    encoder_attention_heads: int = option(8, "attention heads of the encoder")
    encoder_normalize_before: bool = option(False, "normalise before each encoder block")
    encoder_learned_pos: bool = option(False, "learn the encoder's position embeddings")
    decoder_embed_dim: int = option(512, "width of the Transformer decoder")
    decoder_ffn_embed_dim: int = option(2048, "width of the decoder's feed-forward blocks")
    decoder_layers: int = option(6, "layers of the Transformer decoder")
    decoder_attention_heads: int = option(8, "attention heads of the decoder")
    decoder_normalize_before: bool = option(False, "normalise before each decoder block")
    decoder_learned_pos: bool = option(False, "learn the decoder's position embeddings")
    layernorm_embedding: bool = option(False, "normalise the embeddings")
    activation_fn: Activation = option("relu", "activation of the feed-forward blocks")
    share_decoder_input_output_embed: bool = option(False, "tie the target and output embeddings")
    share_all_embeddings: bool = option(False, "tie the source embeddings too (joined dictionary)")


@dataclass
class TreeTransformerConfig(StockConfig, TreeLayersConfig):
    dropout: float = option(0.1, "dropout probability")
    attention_dropout: float = option(0.0, "dropout probability of the Transformer's attention")
    activation_dropout: float = option(0.0, "dropout probability in the feed-forward blocks")
    init_from_transformer: str = option("", "take the sizes and weights of this stock Transformer")


@dataclass
class SGBTreeConfig(SGBConfig, TreeLayersConfig):
    """The flags of SGBC's encoder, and the tree's."""


class TreeTransformerModel(TreeModel):
    """fairseq's Transformer encoder under the tree decoder."""

    @classmethod
    def complete_flags(cls, cfg: Any, task: Task) -> None:
        if cfg.init_from_transformer:
            take_flags(cfg, task, flag_names(StockConfig))

    @classmethod
    def build_model(cls, cfg: TreeTransformerConfig, task: Task) -> "TreeTransformerModel":
        vocabularies, source = vocabularies_of(task, cfg), task.source_dictionary
        check_heads(cfg, "encoder_attention_heads", "encoder_embed_dim")
        config = transformer_config(cfg, task, TreeTransformerConfig)
        decoder = _build_decoder(cfg, task, config)
        embed_source = Embedding(len(source), cfg.encoder_embed_dim, source.pad())
        if cfg.share_all_embeddings:
            check_shared_embeddings(cfg, task)
            embed_source.weight = decoder.embed_words.weight
        encoder = TransformerEncoderBase(config, source, embed_source)
        freeze_unused_copies(encoder)
        model = cls(encoder, decoder, vocabularies.fingerprints(trees=True), cfg.syntax_control)
        if cfg.init_from_transformer and task.is_fresh_start:
            start_from_transformer(model, cfg.init_from_transformer, task)
        return model


class SGBTreeModel(TreeModel):
    """BERT and graph attention under the tree decoder: syntax on both sides."""

    @classmethod
    def build_model(cls, cfg: SGBTreeConfig, task: Task) -> "SGBTreeModel":
        vocabularies = vocabularies_of(task, cfg)
        if cfg.graph_fusion in DUAL:
            raise InputError(f"{cfg._name} has no second attention for this --graph-fusion")
        check_heads(cfg, "gat_heads", "decoder_embed_dim")
        config = transformer_config(cfg, task, SGBTreeConfig)
        config.encoder.embed_dim, config.decoder.normalize_before = cfg.decoder_embed_dim, True
        decoder = _build_decoder(cfg, task, config)
        fingerprints = vocabularies.fingerprints(trees=True, graphs=True)
        return cls(build_sgb_encoder(cfg, task), decoder, fingerprints, cfg.syntax_control)


def _build_decoder(cfg: Any, task: Task, config: TransformerConfig) -> TreeDecoder:
    check_heads(cfg, "decoder_attention_heads", "decoder_embed_dim")
    vocabulary = task.vocabularies.require_trees()
    embed_words = ScaledEmbedding(len(vocabulary.words), cfg.decoder_embed_dim)
    tied = config.share_decoder_input_output_embed or config.share_all_embeddings
    return TreeDecoder(
        embed_words,
        build_head(vocabulary, embed_words, tied),
        source_dim=config.encoder.embed_dim,
        hidden_dim=cfg.tree_hidden_size,
        layers=cfg.tree_layers,
        dropout=cfg.dropout,
        syntactic_connection=cfg.syntactic_connection == "on",
        word_context=TransformerContext(config, vocabulary.words.pad()),
        promise_context=cfg.promise_context == "on",
    )


for _name, _model, _config, _defaults, _small in (
    ("seq2drnn_transformer", TreeTransformerModel, TreeTransformerConfig, {}, SMALL_TRANSFORMER),
    ("sgb_seq2drnn", SGBTreeModel, SGBTreeConfig, {"graph_fusion": "concatenate"}, SMALL),
):
    register_preset(_name, _model, _config, **_defaults)
    register_preset(f"{_name}_small", _model, _config, **_defaults, **_small, tree_hidden_size=128)
