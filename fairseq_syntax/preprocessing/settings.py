"""The settings of `fairseq-syntax preprocess`. Nothing here imports torch."""

from dataclasses import dataclass
from pathlib import Path

from fairseq_syntax.errors import flag_name

DEFAULT_PIECES = 8_000
DEFAULT_WHOLE_WORDS = 50_000
# The flags that describe a user's own pipeline, but for those that name its files.
STEPS = "tokenizer", "moses_no_dash_splits", "moses_no_escape", "lowercase", "bpe", "bpe_separator"


@dataclass(frozen=True)
class PreprocessSettings:
    """Each field is the flag of the same name; `--help` describes them."""

    source_lang: str
    target_lang: str
    destdir: Path
    trainpref: str | None = None
    validpref: str | None = None
    testpref: str | None = None
    target_trees: bool = False
    source_graphs: bool = False
    bert: str | None = None
    vocab_size: int | None = None
    whole_words: bool = False
    sentencepiece_model: tuple[Path, ...] = ()
    srcdict: Path | None = None
    tgtdict: Path | None = None
    joined_dictionary: bool = False
    nwordssrc: int = -1
    nwordstgt: int = -1
    add_layers: bool = False
    overwrite: bool = False
    workers: int = 1
    treebank: bool = False
    tokenizer: str | None = None
    moses_no_dash_splits: bool = False
    moses_no_escape: bool = False
    lowercase: bool = False
    truecase_model: tuple[Path, ...] = ()
    bpe: str | None = None
    bpe_codes: tuple[Path, ...] = ()
    bpe_separator: str = "@@"
    target_dependencies: bool = False
    source_dependencies: bool = False
    keep_labels: bool = False

    @property
    def prefixes(self) -> dict[str, str]:
        """Each split's prefix, under fairseq's names: train, valid, valid1, test, test1..."""
        given = {"train": self.trainpref, "valid": self.validpref, "test": self.testpref}
        return {
            f"{kind}{index or ''}": prefix
            for kind, prefixes in given.items()
            if prefixes
            for index, prefix in enumerate(prefixes.split(","))
        }

    @property
    def pipeline_flags(self) -> list[str]:
        """Those that were given to describe a user's own pipeline."""
        names = *STEPS, "bpe_codes", "truecase_model"
        return [flag_name(x) for x in names if getattr(self, x) != getattr(PreprocessSettings, x)]
