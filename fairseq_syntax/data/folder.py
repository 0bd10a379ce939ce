"""The data folder: fairseq's own files, and ours beside them. See docs/formats.md."""

import io
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from fairseq.data import Dictionary

from fairseq_syntax.data.segmenter import Segmenter
from fairseq_syntax.data.vocabulary import TreeVocabulary, fingerprint
from fairseq_syntax.errors import InputError
from fairseq_syntax.syntax.text import read_lines

FORMAT_VERSION = 1
METADATA = "syntax.json"


@dataclass
class Metadata:
    """What syntax.json holds. It is written last, so it marks a complete folder."""

    source_lang: str
    target_lang: str
    whole_words: bool
    target_trees: bool
    fingerprints: dict[str, str]
    files: list[str] = field(default_factory=list)
    format_version: int = FORMAT_VERSION

    @classmethod
    def load(cls, folder: Path) -> "Metadata | None":
        """None for a folder that fairseq-preprocess made."""
        path = folder / METADATA
        if not path.exists():
            return None
        try:
            fields = json.loads(path.read_bytes())
            if (version := fields["format_version"]) <= FORMAT_VERSION:
                return cls(**fields)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged ({error}); preprocess the data again") from None
        raise InputError(
            f"{path} has format version {version}, and this fairseq-syntax reads up to "
            f"{FORMAT_VERSION}: upgrade fairseq-syntax"
        )

    def save(self, folder: Path) -> None:
        (folder / METADATA).write_text(json.dumps(asdict(self), indent=2) + "\n")


def load_dictionary(path: Path) -> Dictionary:
    """A fairseq dictionary, read by the same rules as all our text."""
    dictionary = Dictionary()
    for number, line in enumerate(read_lines(path), 1):
        if line.strip():
            try:
                dictionary.add_from_file(io.StringIO(line))
            except (ValueError, RuntimeError):
                problem = f"expected a new symbol and its count, found {line[:40]!r}"
                raise InputError.at(path, number, problem) from None
    return dictionary


@dataclass(frozen=True)
class DataFolder:
    """Names the files of one language pair, and reads and writes its vocabularies."""

    path: Path
    source: str
    target: str

    def text(self, split: str, language: str) -> Path:
        """The prefix of a .bin and .idx pair of token ids."""
        return self.path / f"{split}.{self.source}-{self.target}.{language}"

    def trees(self, split: str) -> Path:
        """The prefix of a .bin and .idx pair of encoded trees."""
        return self.text(split, f"{self.target}.tree")

    def dictionary(self, language: str) -> Path:
        return self.path / f"dict.{language}.txt"

    def sentencepiece(self, language: str) -> Path:
        return self.path / f"sentencepiece.{language}.model"

    def labels(self, kind: str) -> Path:
        return self.path / f"{kind}.{self.target}.txt"

    def load_segmenter(self, language: str, whole_words: bool) -> Segmenter:
        return Segmenter(None) if whole_words else Segmenter.load(self.sentencepiece(language))

    def load_tree_vocabulary(self, words: Dictionary) -> TreeVocabulary:
        phrases, tags = (list(read_lines(self.labels(kind))) for kind in ("phrases", "tags"))
        return TreeVocabulary(words, phrases, tags)

    def save_tree_vocabulary(self, vocabulary: TreeVocabulary) -> None:
        for kind, labels in (("phrases", vocabulary.phrases), ("tags", vocabulary.tags)):
            self.labels(kind).write_bytes("".join(f"{label}\n" for label in labels).encode())

    def fingerprints(
        self, source: Dictionary, target: Dictionary, trees: TreeVocabulary | None
    ) -> dict[str, str]:
        """The fingerprint of each vocabulary, by the name of its file."""
        symbols = {
            self.dictionary(self.source): source.symbols,
            self.dictionary(self.target): target.symbols,
        }
        if trees:
            symbols |= {self.labels("phrases"): trees.phrases, self.labels("tags"): trees.tags}
        return {path.name: fingerprint(names).hex() for path, names in symbols.items()}
