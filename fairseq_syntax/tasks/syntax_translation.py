"""Translation with syntax. Stock models can use this task too."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Optional

import torch
from fairseq import utils
from fairseq.data import ConcatDataset, Dictionary, LanguagePairDataset, data_utils
from fairseq.dataclass import ChoiceEnum
from fairseq.tasks import register_task
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from sacrebleu.metrics import BLEU
from torch import Tensor

from fairseq_syntax.criterions import tree_cross_entropy
from fairseq_syntax.data.folder import DataFolder, Metadata, load_dictionary
from fairseq_syntax.data.segmenter import SPACE, TextEncoder
from fairseq_syntax.data.tree_dataset import TreePairDataset
from fairseq_syntax.data.vocabulary import TreeVocabulary
from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.generator import TreeSequenceGenerator
from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.models.presets import option
from fairseq_syntax.models.tree_model import TreeModel
from fairseq_syntax.models.vocabulary_check import check_fingerprints
from fairseq_syntax.syntax.text import split_words

logger = logging.getLogger(__name__)

TreeOrder: Any = ChoiceEnum(["auto", "parallel", "left-to-right"])


@dataclass
class SyntaxTranslationConfig(TranslationConfig):
    tree_output: Optional[str] = option(
        None, "write each sentence's id, a tab and its best tree here"
    )
    tree_order: TreeOrder = option("auto", "order of decoding; auto is parallel where it can be")
    max_tree_depth: int = option(SearchOptions.max_tree_depth, "depth limit of decoded trees")
    eval_bleu_tokenizer: str = option(
        "", "sacrebleu's tokeniser for --eval-bleu (default: its choice for the target language)"
    )


@register_task("syntax_translation", dataclass=SyntaxTranslationConfig)
class SyntaxTranslationTask(TranslationTask):
    """fairseq's translation task, with the layers that `fairseq-syntax preprocess` adds."""

    cfg: SyntaxTranslationConfig

    def __init__(
        self, cfg: SyntaxTranslationConfig, src_dict: Dictionary, tgt_dict: Dictionary
    ) -> None:
        super().__init__(cfg, src_dict, tgt_dict)
        self.folders = [
            DataFolder(Path(path), cfg.source_lang, cfg.target_lang)
            for path in utils.split_paths(cfg.data)
        ]
        folder = self.folders[0]
        self.metadata = Metadata.load(folder.path)
        self._trees = None
        if folder.labels("phrases").exists():
            self._trees = folder.load_tree_vocabulary(tgt_dict)
        self.fingerprints = folder.fingerprints(src_dict, tgt_dict, self._trees)
        self._has_tree_model = self._computes_loss = False

    @classmethod
    def setup_task(cls, cfg: SyntaxTranslationConfig, **kwargs: Any) -> "SyntaxTranslationTask":
        for path in utils.split_paths(cfg.data):
            if not any(Path(path).glob("dict.*.txt")):
                raise InputError(f"{path} is not a data folder: it has no dictionaries")
        if metadata := Metadata.load(Path(utils.split_paths(cfg.data)[0])):
            cfg.source_lang = cfg.source_lang or metadata.source_lang
            cfg.target_lang = cfg.target_lang or metadata.target_lang
        return super().setup_task(cfg, **kwargs)

    @classmethod
    def load_dictionary(cls, filename: str) -> Dictionary:
        return load_dictionary(Path(filename))

    @property
    def tree_vocabulary(self) -> TreeVocabulary:
        if not self._trees:
            raise InputError(
                f"a tree model needs {self.cfg.target_lang} trees, and {self.folders[0].path} has "
                "none: make the data with fairseq-syntax preprocess --target-trees"
            )
        return self._trees

    def state_dict(self) -> dict[str, Any]:
        return {"fingerprints": self.fingerprints}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        check_fingerprints(state_dict.get("fingerprints", {}), self.fingerprints)

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> torch.nn.Module:
        model = super().build_model(cfg, from_checkpoint)
        self._has_tree_model = isinstance(model, TreeModel)
        return model

    def build_criterion(self, cfg: Any) -> torch.nn.Module:
        name = tree_cross_entropy.NAME
        if self._has_tree_model and cfg._name != name:
            raise InputError(f"a tree model needs --criterion {name}, not {cfg._name}")
        if not self._has_tree_model and cfg._name == name:
            raise InputError(
                f"--criterion {name} needs a tree model; use label_smoothed_cross_entropy"
            )
        self._refuse_tree_output()
        self._computes_loss = True
        return super().build_criterion(cfg)

    def load_dataset(
        self, split: str, epoch: int = 1, combine: bool = False, **kwargs: Any
    ) -> None:
        shards = self.folders if split == self.cfg.train_subset else self.folders[:1]
        folder = shards[(epoch - 1) % len(shards)]
        if metadata := Metadata.load(folder.path):
            for name, fingerprint in metadata.fingerprints.items():
                if self.fingerprints.get(name, fingerprint) != fingerprint:
                    raise InputError(
                        f"{folder.path} was not preprocessed with {self.folders[0].path / name}"
                    )
        try:
            super().load_dataset(split, epoch, combine, **kwargs)
        except FileNotFoundError:
            raise InputError(f"{folder.path} has no split named {split!r}") from None
        if self._has_tree_model:
            self.datasets[split] = self._with_trees(self.datasets[split], folder, split)

    def _with_trees(self, pairs: LanguagePairDataset, folder: DataFolder, split: str) -> Any:
        """The pairs with their trees. Decoding can do without them."""
        combined = isinstance(pairs.src, ConcatDataset)
        parts = []
        for index, text in enumerate(pairs.src.datasets if combined else [pairs.src]):
            prefix = folder.trees(f"{split}{index or ''}")
            trees = data_utils.load_indexed_dataset(str(prefix))
            if trees is None and not self._computes_loss:
                return pairs
            if trees is None:
                raise InputError(f"{prefix}.bin is missing: preprocess {split} with its trees")
            if len(trees) != len(text):
                raise InputError(f"{prefix}.bin has {len(trees)} trees for {len(text)} sentences")
            parts.append(trees)
        trees = ConcatDataset(parts, pairs.src.sample_ratios) if combined else parts[0]
        return TreePairDataset(pairs, trees)

    def build_generator(self, models: Sequence[Any], args: Any, **kwargs: Any) -> Any:
        kinds = {isinstance(model, TreeModel) for model in models}
        if kinds == {True, False}:
            raise InputError("an ensemble cannot mix tree models with sequence models")
        if kinds == {False}:
            if self.cfg.tree_output:
                raise InputError("--tree-output needs a tree model")
            return super().build_generator(models, args, **kwargs)
        options = SearchOptions.from_fairseq(
            args,
            tree_order=str(self.cfg.tree_order),
            max_tree_depth=self.cfg.max_tree_depth,
            max_target_positions=self.cfg.max_target_positions,
        )
        return TreeSequenceGenerator(models, self.tree_vocabulary, options)

    def inference_step(
        self, generator: Any, models: Sequence[Any], sample: dict[str, Any], **kwargs: Any
    ) -> list[list[dict[str, Any]]]:
        results = super().inference_step(generator, models, sample, **kwargs)
        if self.cfg.tree_output:
            # fairseq-generate has no closing callback, so each batch is complete on disk at once.
            with self._tree_output.open("a", encoding="utf-8", newline="\n") as file:
                for index, (best, *_) in zip(sample["id"].tolist(), results):
                    file.write(f"{index}\t{best['tree']}\n")
        return results

    @cached_property
    def _tree_output(self) -> Path:
        """The file of --tree-output, emptied when the first trees are ready."""
        path = Path(str(self.cfg.tree_output))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"")
        except OSError as error:
            raise InputError(f"cannot write --tree-output {path}: {error.strerror}") from None
        return path

    def _refuse_tree_output(self) -> None:
        if self.cfg.tree_output:
            raise InputError("--tree-output works with fairseq-generate only")

    def get_interactive_tokens_and_lengths(
        self, lines: list[str], encode_fn: Callable[[str], str]
    ) -> tuple[list[Tensor], list[int]]:
        """Raw text is cut as the training data was. A line that begins with ▁ is cut already."""
        self._refuse_tree_output()
        if not self.metadata:
            return super().get_interactive_tokens_and_lengths(lines, encode_fn)
        tokens = []
        for line in map(encode_fn, lines):
            if line.startswith(SPACE):
                ids = [*map(self.src_dict.index, split_words(line)), self.src_dict.eos()]
            else:
                ids = self._source_encoder.line(line)
            tokens.append(torch.tensor(ids))
        return tokens, [len(ids) for ids in tokens]

    @cached_property
    def _source_encoder(self) -> TextEncoder:
        assert self.metadata
        segmenter = self.folders[0].load_segmenter(self.cfg.source_lang, self.metadata.whole_words)
        return TextEncoder(segmenter, self.src_dict)

    def _inference_with_bleu(self, generator: Any, sample: dict[str, Any], model: Any) -> Any:
        """As fairseq's, but on natural text by default, and with the language's tokeniser."""
        cfg = self.cfg
        post_process = cfg.eval_bleu_remove_bpe or ("sentencepiece" if self.metadata else None)

        def text(tokens: Tensor, unknown: str) -> str:
            tokens = utils.strip_pad(tokens, self.tgt_dict.pad()).cpu()
            line = self.tgt_dict.string(tokens, post_process, unk_string=unknown)
            return self.tokenizer.decode(line) if self.tokenizer else line

        results = self.inference_step(generator, [model], sample)
        hypotheses = [text(best["tokens"], "UNKNOWNTOKENINHYP") for best, *_ in results]
        references = [text(tokens, "UNKNOWNTOKENINREF") for tokens in sample["target"]]
        if cfg.eval_bleu_print_samples:
            logger.info("example hypothesis: %s", hypotheses[0])
            logger.info("example reference: %s", references[0])
        tokenizer = "none" if cfg.eval_tokenized_bleu else cfg.eval_bleu_tokenizer or None
        bleu = BLEU(tokenize=tokenizer, trg_lang=cfg.target_lang)
        return bleu.corpus_score(hypotheses, [references])
