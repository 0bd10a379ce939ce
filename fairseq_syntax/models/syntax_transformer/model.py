"""fairseq's Transformer, and a tagger that reads a tree off its decoder's states."""

import logging
from argparse import ArgumentParser
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from fairseq.dataclass import FairseqDataclass
from fairseq.dataclass.utils import gen_parser_from_dataclass
from fairseq.models import register_model, register_model_architecture
from fairseq.models.transformer import TransformerModel, base_architecture
from torch import Tensor, nn
from torch.nn import functional as F

from fairseq_syntax.data.annotations.annotation import Needs
from fairseq_syntax.data.annotations.characters import Characters
from fairseq_syntax.data.annotations.tree_vocabulary import TreeVocabulary
from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.tagging.tagged_generator import TaggedGenerator
from fairseq_syntax.models.presets import option
from fairseq_syntax.models.pretrained.checkpoint import load_backbone, of_backbone, read_start
from fairseq_syntax.models.stock_config import SMALL_TRANSFORMER, flag_names, freeze_unused_copies
from fairseq_syntax.models.syntax_model import SyntaxModel, Task, vocabularies_of
from fairseq_syntax.models.syntax_transformer.multitask import choose_auxiliary_heads
from fairseq_syntax.models.vocabulary_check import VocabularyCheck
from fairseq_syntax.modules.dropout import Dropout
from fairseq_syntax.modules.tagging.auxiliary_heads import (
    Predictions,
    SourceSyntaxHead,
    TargetSyntaxHead,
)
from fairseq_syntax.modules.tagging.recording_decoder import RecordingDecoder
from fairseq_syntax.modules.tagging.tagger import build_tagger
from fairseq_syntax.modules.tagging.word_pooler import Reading, WordPooler

logger = logging.getLogger(__name__)

NAME = "syntax_transformer"
_AUXILIARY = ("target_teacher.", "source_teacher.")  # The auxiliary heads' names in checkpoints.


@dataclass
class TaggerConfig(FairseqDataclass):
    """The flags that it has besides those of fairseq's `transformer`."""

    init_from_transformer: str = option("", "take the sizes and weights of this stock Transformer")
    freeze_transformer: bool = option(False, "train only the tagger, so no translation changes")
    syntax_control: bool = option(False, "learn meaningless annotations in place of the real ones")
    tagger_hidden_size: int = option(128, "width of the tagger")
    tagger_layers: int = option(2, "BiLSTM layers of the tagger")
    tagger_dropout: float = option(0.1, "dropout probability of the tagger")


@register_model(NAME)
class SyntaxTransformerModel(SyntaxModel, TransformerModel):
    """A Transformer backbone, whose weights have their stock names, with a tagging head."""

    needs = Needs.TARGET_TAGS
    criterion = "syntax_cross_entropy"
    is_frozen = False
    _as_loaded: Mapping[str, Tensor] = {}
    target_teacher: TargetSyntaxHead | None
    source_teacher: SourceSyntaxHead | None

    @classmethod
    def add_args(cls, parser: ArgumentParser) -> None:
        super().add_args(parser)
        gen_parser_from_dataclass(parser, TaggerConfig(), delete_default=True)

    @classmethod
    def build_model(cls, args: Any, task: Task) -> "SyntaxTransformerModel":
        """The backbone's shape goes into `args`, which fairseq saves with every checkpoint."""
        vocabularies, path = vocabularies_of(task, args), args.init_from_transformer
        trees = vocabularies.require_trees()
        if task.cfg.left_pad_target:
            raise InputError(f"{NAME} does not take --left-pad-target, which changes no weight")
        if args.freeze_transformer and task.is_fresh_start and not path:
            raise InputError("--freeze-transformer needs --init-from-transformer")
        start = read_start(args, path, task, NAME)
        if start or task.is_fresh_start:
            choose_auxiliary_heads(args, task, start)
        backbone = start if task.is_fresh_start else None
        is_joined = task.source_dictionary == task.target_dictionary
        if backbone and args.share_all_embeddings and not is_joined:
            raise InputError(f"{path} has one dictionary for both languages, unlike this data")

        model = super().build_model(args, task)
        with torch.random.fork_rng(devices=[]):  # So that --sampling draws what the backbone would.
            model.add_tagger(args, trees)
            model.add_auxiliary_heads(args, trees)
        model.vocabularies = VocabularyCheck(vocabularies.fingerprints(trees=True))
        freeze_unused_copies(model.encoder)
        # Only for training: torch rounds some products otherwise if the weights need no gradient.
        if args.freeze_transformer and start:
            model.freeze()
        if backbone:
            load_backbone(model, backbone, path, vocabularies)
        return model

    @classmethod
    def build_decoder(cls, args: Any, tgt_dict: Any, embed_tokens: nn.Module) -> RecordingDecoder:
        return RecordingDecoder(args, tgt_dict, embed_tokens, args.no_cross_attention)

    # The backbone

    def freeze(self) -> None:
        """From now on the backbone is saved just as it was loaded, though --fp16 rounds it."""
        self.is_frozen = self.needs_every_tree = True
        for part in (self.encoder, self.decoder):
            part.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "SyntaxTransformerModel":
        super().train(mode)
        if self.is_frozen:
            self.encoder.eval()
            self.decoder.eval()
        return self

    def load_state_dict(self, state_dict: dict[str, Tensor], *args: Any, **kwargs: Any) -> Any:
        state_dict = self._with_own_heads(state_dict)
        result = super().load_state_dict(state_dict, *args, **kwargs)
        if self.is_frozen:
            self._as_loaded = of_backbone(state_dict)
        return result

    def state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        state, prefix = super().state_dict(*args, **kwargs), kwargs.get("prefix", "")
        state.update({prefix + name: weights for name, weights in self._as_loaded.items()})
        return state

    def read(self, net_input: dict[str, Tensor]) -> Tensor:
        """The decoder's top states [B, T, C]. State t has read the tokens before token t."""
        return super().forward(**net_input, return_all_hiddens=False, features_only=True)[0]

    # The tagger

    def add_tagger(self, args: Any, trees: TreeVocabulary) -> None:
        dim, dropout, decoder = args.tagger_hidden_size, args.tagger_dropout, self.decoder
        self.dropout = Dropout(dropout)
        self.cutter = WordPooler(decoder.output_embed_dim + decoder.embed_tokens.embedding_dim, dim)
        self.tagger = build_tagger(trees, dim, args.tagger_layers, dropout)

    def read_pieces(self, states: Tensor, tokens: Tensor, characters: Characters) -> Reading:
        """A piece's vector is the state after it, with its embedding. `tokens` are [B, T]."""
        parts = states[:, 1:], self.decoder.embed_tokens(tokens[:, : states.size(1) - 1])
        normalised = [F.layer_norm(part.to(parts[1]), part.shape[2:]) for part in parts]
        return self.cutter(self.dropout(torch.cat(normalised, dim=2)), characters)

    # Multi-task training

    def add_auxiliary_heads(self, args: Any, trees: TreeVocabulary) -> None:
        """Those that were chosen now, or for the checkpoint that `args` come from."""
        self.target_teacher = self.source_teacher = None
        if getattr(args, "has_teacher", False):
            self.target_teacher = TargetSyntaxHead(self.decoder.output_embed_dim, trees)
        if relations := getattr(args, "taught_relations", ()):
            self.source_teacher = SourceSyntaxHead(args.encoder_embed_dim, len(relations))
        if getattr(args, "syntax_control", False):
            self.needs |= Needs.CONTROL

    def _with_own_heads(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """A run may start from a checkpoint with other auxiliary heads. Ours then start afresh."""
        fitted = {name: x for name, x in weights.items() if not name.startswith(_AUXILIARY)}
        for name, ours in self.named_parameters():
            if name.startswith(_AUXILIARY):
                theirs = weights.get(name, ours)
                fitted[name] = theirs if theirs.shape == ours.shape else ours
        return fitted

    def _predict(self, sample: dict[str, Any]) -> tuple[Tensor, Predictions]:
        """What `read` gives, and the auxiliary heads' predictions."""
        inputs, tags, auxiliary = sample["net_input"], sample["tags"], Predictions()
        source = self.encoder(inputs["src_tokens"], src_lengths=inputs["src_lengths"])
        states, _ = self.decoder(inputs["prev_output_tokens"], source, features_only=True)
        if self.target_teacher and len(tags["sentences"]):
            auxiliary |= self.target_teacher(states[tags["sentences"]], tags)
        if self.source_teacher and "arcs" in sample:
            read, padding = source["encoder_out"][0], source["encoder_padding_mask"][0]
            auxiliary |= self.source_teacher(read.transpose(0, 1), padding, sample["arcs"])
        return states, auxiliary

    def forward(self, *args: Any, sample: dict[str, Any] | None = None, **kwargs: Any) -> Any:
        """The stock model's output or, for a criterion that passes its `sample`, three things.

        Returns:
            The stock output with the `auxiliary` predictions, unless the backbone is frozen. Then
            the logits [R, N] of the words' starts, and the tagger's, unless no sentence has a tree.
            In that case the stock output has `zero_loss` as `zero`, where torch's DDP can see it.
        """
        if sample is None:
            return super().forward(*args, **kwargs)
        tags = sample["tags"]
        states, auxiliary = (tags["states"], {}) if "states" in tags else self._predict(sample)
        parsed = tags["sentences"]
        extra = {"auxiliary": auxiliary, "zero": None if len(parsed) else self.zero_loss()}
        words = None if self.is_frozen else (self.decoder.output_layer(states), extra)
        if not len(parsed):
            return words, None, None
        reading = self.read_pieces(states[parsed], sample["target"][parsed], tags["characters"])
        vectors = self.cutter.words(reading, tags["characters"], tags["starts"])
        return words, reading.starts, self.tagger(vectors, tags["lengths"])

    def build_generator(
        self, models: Sequence[nn.Module], task: Task, args: Any, build_stock: Callable[[], Any]
    ) -> TaggedGenerator:
        taggers = [model for model in models if isinstance(model, SyntaxTransformerModel)]
        if Needs.CONTROL in Needs.of(taggers):
            logger.warning("this model is a --syntax-control, so its trees mean nothing")
        vocabulary, options = task.vocabularies.require_tags(), task.search_options(args)
        return TaggedGenerator(build_stock(), taggers, vocabulary, options)


def _register(name: str, **sizes: int) -> None:
    defaults = {flag: getattr(TaggerConfig, flag) for flag in flag_names(TaggerConfig)} | sizes

    @register_model_architecture(NAME, name)
    def fill_in(args: Any) -> None:
        for flag, default in defaults.items():
            setattr(args, flag, getattr(args, flag, default))
        base_architecture(args)


_register(NAME)
_register(f"{NAME}_small", **SMALL_TRANSFORMER)
