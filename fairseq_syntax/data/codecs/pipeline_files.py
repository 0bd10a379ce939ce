"""A user's own way of cutting text: its settings, and its files in our folders."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from fairseq_syntax.errors import InputError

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

    def find(self, path: Path) -> Path | None:
        """The file, if it is one of the pipeline's. It must be as it was."""
        if path.name not in self.files:
            return None
        if not path.is_file() or fingerprint(path) != self.files[path.name]:
            raise InputError(f"{path} is missing, or is not the file that the data was made with")
        return path


def fingerprint(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
