"""The data folder: fairseq's own files, and ours beside them. See docs/formats.md."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from fairseq_syntax.errors import InputError
from fairseq_syntax.io.staging import UNFINISHED
from fairseq_syntax.io.typed_json import from_json
from fairseq_syntax.parsers import ParserSettings

FORMAT_VERSION = 2
_SINCE_VERSION_2 = ("pipeline", "headed")  # A folder that needs neither is still written as 1.
METADATA = "syntax.json"
WEIGHTS = "model.pt"  # In a model folder.
TREEBANK_TARGET = "tree"  # Stands in the place of the target language.


@dataclass
class Metadata:
    """What syntax.json holds. It loads only from a complete folder."""

    source_lang: str
    target_lang: str
    whole_words: bool
    fingerprints: dict[str, str]
    parser: dict[str, Any] | None = None  # The ParserSettings that made the source's parses.
    files: list[str] = field(default_factory=list)
    format_version: int = 1
    treebank: bool = False  # The target is the source's own tree, in whole words.
    pipeline: dict[str, Any] | None = None  # The PipelineSettings of a user's own data-bin.
    headed: bool = False  # The target's trees are dependencies, as headed phrases.

    @classmethod
    def load(cls, folder: Path) -> "Metadata | None":
        """None for a folder that fairseq-preprocess made."""
        if (folder / UNFINISHED).exists():
            raise InputError(
                f"{folder} is incomplete, since the command that writes it has not finished; "
                "if that was killed, repeat it"
            )
        path = folder / METADATA
        if not path.exists():
            return None
        try:
            text = path.read_text(encoding="utf-8-sig")
            if (version := json.loads(text)["format_version"]) <= FORMAT_VERSION:
                return from_json(cls, text)
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(f"{path} is damaged ({error}); preprocess the data again") from None
        raise InputError(
            f"{path} has format version {version}, and this fairseq-syntax reads up to "
            f"{FORMAT_VERSION}: upgrade fairseq-syntax"
        )

    def __post_init__(self) -> None:
        if any(Path(name).name != name or name == ".." for name in self.files):
            raise ValueError("files must be names within the folder")
        if self.parser:
            ParserSettings.from_json(json.dumps(self.parser))

    def save(self, folder: Path) -> None:
        fields = {k: v for k, v in asdict(self).items() if v or k not in _SINCE_VERSION_2}
        fields["format_version"] = 2 if fields.keys() & _SINCE_VERSION_2 else 1
        (folder / METADATA).write_text(json.dumps(fields, indent=2) + "\n")

    @property
    def is_cut_by_us(self) -> bool:
        """If not, the folder is a user's annotated data-bin, or was exported from one."""
        ends = f".{self.source_lang}.idx", WEIGHTS
        return not self.pipeline and any(name.endswith(ends) for name in self.files)

    def parser_settings(self, folder: Path) -> ParserSettings | None:
        """In a model folder, the parser's model lies inside, at a path that begins with ./"""
        if not self.parser:
            return None
        fields = dict(self.parser)
        if str(fields.get("model")).startswith("./"):
            fields["model"] = str(folder / fields["model"])
        return ParserSettings(**fields)


@dataclass(frozen=True)
class DataFolder:
    """Names the files of one language pair. An indexed dataset is named without .bin or .idx."""

    path: Path
    source: str
    target: str

    def text(self, split: str, language: str) -> Path:
        """The indexed dataset of token ids."""
        return self.path / f"{split}.{self.source}-{self.target}.{language}"

    def find_text(self, split: str, language: str) -> Path | None:
        """That name, if it is there. fairseq also reads a data-bin of the other direction."""
        for names in (self, DataFolder(self.path, self.target, self.source)):
            if (prefix := names.text(split, language)).is_file() or Path(f"{prefix}.idx").is_file():
                return prefix
        return None

    def trees(self, split: str, language: str = "") -> Path:
        """The indexed dataset of encoded trees; by default, the target's."""
        return self.text(split, f"{language or self.target}.tree")

    def words(self, split: str, language: str = "") -> Path:
        """The same for trees whose leaves are whole words, each given by its length."""
        return self.text(split, f"{language or self.target}.words")

    def gold(self, split: str) -> Path:
        """The indexed dataset of a treebank's own records, in UTF-8."""
        return self.text(split, f"{self.target}.gold")

    def pieces(self, split: str, language: str = "") -> Path:
        """The indexed dataset of BERT's ids; by default, the source's."""
        return self.text(split, f"{language or self.source}.bert")

    def graphs(self, split: str, language: str = "") -> Path:
        """The indexed dataset of word tables; by default, the source's."""
        return self.text(split, f"{language or self.source}.graph")

    def dictionary(self, language: str) -> Path:
        return self.path / f"dict.{language}.txt"

    def sentencepiece(self, language: str) -> Path:
        return self.path / f"sentencepiece.{language}.model"

    def bpe_codes(self, language: str) -> Path:
        return self.path / f"bpe.{language}.merges"

    def truecase(self, language: str) -> Path:
        return self.path / f"truecase.{language}.counts"

    def tokeniser(self) -> Path:
        """In a parser's model folder."""
        return self.path / f"tokeniser.{self.source}.json"

    def phrases(self, language: str = "") -> Path:
        return self.path / f"phrases.{language or self.target}.txt"

    def tags(self, language: str = "") -> Path:
        return self.path / f"tags.{language or self.target}.txt"

    def relations(self, language: str = "") -> Path:
        return self.path / f"relations.{language or self.source}.txt"

    def bert(self) -> list[Path]:
        """BERT's settings, tokenizer and config."""
        return [self.path / f"bert.{part}.json" for part in ("settings", "tokenizer", "config")]
