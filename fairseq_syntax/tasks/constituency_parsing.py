"""Parsing: from a sentence to its own tree."""

import json
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

from fairseq.data import FairseqDataset, LanguagePairDataset, data_utils
from fairseq.tasks import register_task
from torch import Tensor, nn

from fairseq_syntax.data.annotations.annotation import Needs
from fairseq_syntax.data.datasets import SyntaxDataset
from fairseq_syntax.data.folder import DataFolder
from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.results import Hypothesis
from fairseq_syntax.generation.steering.steering import Steering
from fairseq_syntax.generation.tagging.one_pass import OnePassParser
from fairseq_syntax.models.bert_tagger import BertTaggerModel
from fairseq_syntax.models.parser import ParserModel
from fairseq_syntax.models.presets import option
from fairseq_syntax.syntax.brackets import parse_tree
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.tasks.base import Sample
from fairseq_syntax.tasks.config import SyntaxTranslationConfig
from fairseq_syntax.tasks.decoding.interactive import InteractiveTask
from fairseq_syntax.tasks.decoding.raw_input import EncodedSentences
from fairseq_syntax.tasks.decoding.steering_flags import SteeringFlags
from fairseq_syntax.text.tokeniser import Tokeniser
from fairseq_syntax.training.parse_log import count_for_log, log_parse_scores

_NO_STEERING = "a parser's words are given, so its output cannot be steered"


@dataclass
class ConstituencyParsingConfig(SyntaxTranslationConfig):
    free_decoding: bool = option(False, "let the model write the leaves, as the paper does")
    eval_f1_args: str = option('{"beam": 1}', "generation flags for validation's F1, as JSON")


@register_task("constituency_parsing", dataclass=ConstituencyParsingConfig)
class ConstituencyParsingTask(InteractiveTask):
    """Trains on `fairseq-syntax preprocess --treebank`, and validates by labelled bracket F1.

    Outside training a batch holds `gold`: trees, whose words are forced on the leaves.
    """

    cfg: ConstituencyParsingConfig
    name = "constituency_parsing"
    is_parsing = True

    def read_gold(self, stored: Tensor) -> Tree | Graph:
        """A sentence of the indexed dataset that holds the treebank's own records."""
        return parse_tree(bytes(stored.tolist()).decode(), keep_labels=True)

    def unparsed(self, words: list[str]) -> Tree | Graph:
        return Tree.flat(words)

    def learn_tokeniser(self) -> Tokeniser | None:
        """From the training split, if it is there. A tree decoder for brackets keeps to Moses's."""
        gold = data_utils.load_indexed_dataset(str(self.folders[0].gold("train")))
        if gold is None or not (self.is_headed or Needs.TARGET_TAGS in self.needs):
            return None
        sentences = (self.read_gold(gold[index]) for index in range(len(gold)))
        return Tokeniser.learn(sentences, self.cfg.source_lang)

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> nn.Module:
        model = super().build_model(cfg, from_checkpoint)
        if not isinstance(model, ParserModel | BertTaggerModel):
            raise InputError("a parsing task needs bert_tagger, seq2drnn_parser or bert_parser")
        return model

    def annotate(
        self, split: str, folder: DataFolder, pairs: LanguagePairDataset
    ) -> FairseqDataset:
        dataset = super().annotate(split, folder, pairs)
        if self.models and not (split == self.cfg.train_subset and self.is_for_loss(split)):
            gold = dataset.load_indexed(self.folders[0].gold, split)
            dataset.extras["gold"] = lambda i: self.read_gold(gold[i])
        return dataset

    def build_dataset_for_inference(
        self, src_tokens: Sequence[Tensor], src_lengths: Any, constraints: Tensor | None = None
    ) -> Any:
        dataset = super().build_dataset_for_inference(src_tokens, src_lengths, constraints)
        if not isinstance(src_tokens, EncodedSentences):
            raise InputError("load a parser with fairseq_syntax.load")
        dataset = dataset if isinstance(dataset, SyntaxDataset) else SyntaxDataset(dataset)
        dataset.extras["gold"] = lambda index: self.unparsed(src_tokens.words[index])
        return dataset

    def steer(self, kind: str, text: str | Tree, depth: int | None = None) -> NoReturn:
        raise InputError(_NO_STEERING)

    def build_generator(self, models: Sequence[nn.Module], args: Any, **kwargs: Any) -> Any:
        if SteeringFlags.find(self.steer, self.cfg) or getattr(args, "prefix_size", 0) > 0:
            raise InputError(_NO_STEERING)
        if getattr(args, "print_alignment", None):
            raise InputError("a parser has no use for --print-alignment: leaf i is word i")
        if self.cfg.free_decoding and Needs.TARGET_TAGS in self.needs:
            raise InputError("--free-decoding needs a tree decoder; bert_tagger writes no words")
        return super().build_generator(models, args, **kwargs)

    def inference_step(
        self, generator: Any, models: Sequence[nn.Module], sample: Sample, *args: Any, **kw: Any
    ) -> list[list[Hypothesis]]:
        results = super().inference_step(generator, models, sample, *args, **kw)
        if not self.cfg.free_decoding:
            sample["target"] = None  # Or fairseq-generate gives a BLEU for words that were forced.
        return results

    def generate(
        self, generator: Any, models: Sequence[nn.Module], sample: Sample, *args: Any, **kw: Any
    ) -> list[list[Hypothesis]]:
        if isinstance(generator, OnePassParser):
            return super().generate(generator, models, sample, *args, **kw)
        sentences = [[*parse.words] for parse in sample["gold"]]
        if not self.cfg.free_decoding or generator.options.score_reference:
            spaced = ([f" {word}" for word in words] for words in sentences)
            sample["steering"] = [Steering.from_words(w, self.vocabularies, True) for w in spaced]
        results = super().generate(generator, models, sample, *args, **kw)
        if "steering" not in sample:
            for words, found in zip(sentences, results):
                for hypothesis in found:
                    tree = _copy_unknown(hypothesis["tree"], words, self.tgt_dict.unk_word)
                    hypothesis |= {"tree": tree, "text": " ".join(tree.words)}
        return results

    def valid_step(self, sample: Sample, model: nn.Module, criterion: Any) -> Any:
        loss, sample_size, log = super().valid_step(sample, model, criterion)
        if "gold" in sample and isinstance(model, ParserModel):  # A tagger's criterion counts.
            generator = self.build_generator([model], self._validation_flags)
            results = self.generate(generator, [model], sample)
            log |= count_for_log(sample["gold"], (r[0]["tree"] for r in results), self.is_headed)
        return loss, sample_size, log

    @cached_property
    def _validation_flags(self) -> Namespace:
        try:
            return Namespace(**json.loads(self.cfg.eval_f1_args))
        except (ValueError, TypeError):
            raise InputError('--eval-f1-args must be a JSON object, as {"beam": 5}') from None

    def reduce_metrics(self, logging_outputs: list[dict[str, Any]], criterion: Any) -> None:
        super().reduce_metrics(logging_outputs, criterion)
        if Needs.TARGET_TAGS not in self.needs:
            log_parse_scores(logging_outputs)


def _copy_unknown(tree: Tree, words: list[str], unknown: str) -> Tree:
    """Give each unknown leaf the input's word at the same place."""
    pairs = zip(tree.words, [*words, *tree.words[len(words) :]])
    return tree.with_words(given if leaf == unknown else leaf for leaf, given in pairs)
