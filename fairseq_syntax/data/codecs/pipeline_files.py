"""A user's own way of cutting text: its settings, and its files in our folders."""

import hashlib
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import cast

from fairseq.data import Dictionary

from fairseq_syntax.data.codecs.segmenter import Segmenter
from fairseq_syntax.data.folder import DataFolder
from fairseq_syntax.data.settings import PreprocessSettings
from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import read_exact_lines
from fairseq_syntax.text.subwords import SPACE

_MARKED_SHARE = 0.05  # Of a dictionary's symbols. Fewer may be words that happen to hold a mark.
STEPS = "tokenizer", "moses_no_dash_splits", "moses_no_escape", "lowercase", "bpe", "bpe_separator"
NO_RAW_TEXT = (
    "its pipeline has not been tried on raw text. To try it, repeat fairseq-syntax preprocess "
    "--add-layers with the raw files of any split and --overwrite, and pass --lowercase if the "
    "source has no capitals"
)


@dataclass(frozen=True)
class PipelineSettings:
    """Each field is the flag of the same name, but for the last two.

    Attributes:
        files: the fingerprint of each of its files, by name.
        takes_raw_text: False unless these steps have rebuilt the data-bin from raw text.
    """

    tokenizer: str | None = None
    moses_no_dash_splits: bool = False
    moses_no_escape: bool = False
    lowercase: bool = False
    bpe: str | None = None
    bpe_separator: str = "@@"
    files: dict[str, str] = field(default_factory=dict)
    takes_raw_text: bool = True

    def __post_init__(self) -> None:
        for name, kind in ((f.name, dict if f.name == "files" else f.type) for f in fields(self)):
            if not isinstance(getattr(self, name), cast(type, kind)):
                raise TypeError(f"{name} cannot be {getattr(self, name)!r:.40}")

    def find(self, path: Path) -> Path | None:
        """The file, if it is one of the pipeline's. It must be as it was."""
        if path.name not in self.files:
            return None
        if not path.is_file() or fingerprint(path) != self.files[path.name]:
            raise InputError(f"{path} is missing, or is not the file that the data was made with")
        return path


def copy_pipeline(flags: PreprocessSettings, folder: DataFolder) -> PipelineSettings:
    """Check the files that the flags name, and put a copy for each language in the folder."""
    given = {name: getattr(flags, name) for name in STEPS}
    bpe = flags.bpe or ("sentencepiece" if flags.sentencepiece_model else None)
    contents: dict[Path, bytes | None] = {}
    for language, side in ((folder.source, 0), (folder.target, -1)):
        if flags.sentencepiece_model:
            model = Segmenter.load(flags.sentencepiece_model[side]).model
            contents[folder.sentencepiece(language)] = model
        if flags.bpe_codes:
            contents[folder.bpe_codes(language)] = _read_codes(flags.bpe_codes[side], bpe)
        if flags.truecase_model:
            contents[folder.truecase(language)] = _read_truecase(flags.truecase_model[side])
    for path, content in contents.items():
        path.write_bytes(content or b"")
    files = {path.name: fingerprint(path) for path in contents}
    return replace(PipelineSettings(**given), bpe=bpe, files=files)


def check_marks(settings: PipelineSettings, dictionary: Dictionary, path: Path) -> None:
    """Refuse a --bpe that is not the one whose marks the dictionary has."""
    symbols, separator = dictionary.symbols, settings.bpe_separator
    least = _MARKED_SHARE * len(symbols)
    is_sentencepiece = settings.bpe == "sentencepiece"
    if not is_sentencepiece and sum(s.startswith(SPACE) for s in symbols) > least:
        raise InputError(f"{path} holds SentencePiece's pieces; pass --sentencepiece-model FILE")
    has_separators = sum(s.endswith(separator) for s in symbols) > least
    if has_separators and (is_sentencepiece or not settings.bpe):
        raise InputError(
            f"{path} holds pieces that end in {separator}; "
            "pass --bpe subword_nmt or --bpe fastbpe, and --bpe-codes FILE"
        )


def _read_codes(path: Path, bpe: str | None) -> bytes:
    """The merges, in subword-nmt's format.

    fastBPE's package does not build on Python 3.11 or later. It merges as subword-nmt's version 0.2
    does, and only adds a count to each line.
    """
    is_fast, merges = bpe == "fastbpe", []
    version = "#version: 0.2" if is_fast else "#version: 0.1"
    for number, line in enumerate(read_exact_lines(path), 1):
        parts = line.strip(" ").split(" ")
        if number == 1 and line.strip() in ("#version: 0.1", "#version: 0.2") and not is_fast:
            version = line.strip()
        elif len(parts) == 2 + is_fast and not line.startswith("#version"):
            merges.append(" ".join(parts[:2]))
        elif line.strip():
            expected = "two pieces and a count" if is_fast else "two pieces"
            other = "subword_nmt" if is_fast else "fastbpe"
            problem = (
                f"expected {expected}, found {line[:40]!r}; are these codes for --bpe {other}?"
            )
            raise InputError.at(path, number, problem)
    if not merges:
        raise InputError(f"{path} holds no BPE codes")
    return "".join(f"{line}\n" for line in (version, *merges)).encode()


def _read_truecase(path: Path) -> bytes:
    lines = [*read_exact_lines(path)]
    for number, line in enumerate(lines, 1):
        parts = line.split()
        if len(parts) % 2 or not all(n.strip("()").split("/")[0].isdecimal() for n in parts[1::2]):
            problem = (
                f"expected a truecaser's words and counts, as 'the (9/10)', found {line[:40]!r}"
            )
            raise InputError.at(path, number, problem)
    return "".join(f"{line}\n" for line in lines).encode()


def fingerprint(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
