"""Notices a file that has been swapped or damaged, and would change results without an error."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from fairseq.data import indexed_dataset

from fairseq_syntax.data.folder import DataFolder, Metadata
from fairseq_syntax.errors import InputError

# The lists of symbols have fingerprints of their own. A data folder's config is for users to edit.
_FILES = ("sentencepiece.*.model", "bert.settings.json", "bert.tokenizer.json", "tokeniser.*.json")
_OF_MODELS = ("bert.config.json", "parser/**/*")
_WHOLE = ":bytes"  # After a file's name, among the fingerprints.
_WITH_TEXT = ":sentences"  # Likewise, for an annotation together with the token ids of its text.
_BERT_NAME = re.compile(rb'"name": ".*",')
_SAMPLE = 1_000


def fingerprint_files(folder: Path, is_model: bool = False) -> dict[str, str]:
    patterns = _FILES + _OF_MODELS if is_model else _FILES
    paths = (path for pattern in patterns for path in folder.glob(pattern))
    return {
        path.relative_to(folder).as_posix() + _WHOLE: _fingerprint(path)
        for path in sorted(filter(Path.is_file, paths))
    }


def has_file_fingerprints(fingerprints: Mapping[str, str]) -> bool:
    """Release 0.1 stored none."""
    return any(name.endswith(_WHOLE) for name in fingerprints)


def check_files(folder: Path, fingerprints: Mapping[str, str]) -> None:
    for name, fingerprint in fingerprints.items():
        path = folder / name.removesuffix(_WHOLE)
        if name.endswith(_WHOLE) and not (path.is_file() and _fingerprint(path) == fingerprint):
            raise InputError(
                f"{path} is missing, damaged, or not the file that this folder was made with; "
                "put that back, or make the folder again"
            )


def fingerprint_annotations(folder: DataFolder, *texts: DataFolder) -> dict[str, str]:
    """Those of a folder's annotations. The token ids are in the first of `texts` with any."""
    check = AnnotationCheck()
    found = {path: check.fingerprint(path, texts) for path in sorted(folder.path.glob("*.bin"))}
    return {path.name + _WITH_TEXT: x for path, x in found.items() if x}


class AnnotationCheck:
    """Ties annotations to the sentences that they were made for. It reads each file only once."""

    def __init__(self) -> None:
        self._digests: dict[Path, bytes] = {}

    def __call__(self, path: Path) -> None:
        """Refuse a .bin that was made for other sentences. A whole split may be renamed."""
        metadata = Metadata.load(path.parent)
        if not metadata or path.name + _WITH_TEXT not in metadata.fingerprints:
            return
        folder = DataFolder(path.parent, metadata.source_lang, metadata.target_lang)
        if self.fingerprint(path, [folder]) not in metadata.fingerprints.values():
            raise InputError(
                f"{path} was not made for the sentences that are now in {Path(path.stem).stem}.bin;"
                " make it again with fairseq-syntax preprocess --add-layers --overwrite"
            )

    def fingerprint(self, path: Path, texts: Sequence[DataFolder]) -> str | None:
        """None unless the file is an annotation, which is named SPLIT.PAIR.LANGUAGE.KIND.bin."""
        split = path.name.partition(".")[0]
        language = Path(path.stem).stem.removeprefix(texts[0].text(split, "").name)
        if not (text := next(filter(None, (x.find_text(split, language) for x in texts)), None)):
            return None
        files = filter(Path.is_file, (path, text, Path(f"{text}.bin")))  # Raw text has no .bin.
        return hashlib.sha256(b"".join(map(self._digest, files))).hexdigest()[:16]

    def _digest(self, path: Path) -> bytes:
        if path not in self._digests:
            digest = hashlib.sha256()
            with path.open("rb") as file:
                while block := file.read(2**20):
                    digest.update(block)
            self._digests[path] = digest.digest()
        return self._digests[path]


def check_sentence_ends(prefix: Path, eos: int) -> None:
    """Another .bin of the very same size has its ends-of-sentence elsewhere."""
    if indexed_dataset.infer_dataset_impl(str(prefix)) != "mmap":
        return
    index = indexed_dataset.MMapIndexedDataset.Index(f"{prefix}.idx")
    ends = np.cumsum(index.sizes, dtype=np.int64)[:: len(index) // _SAMPLE + 1] - 1
    if len(ends) and (np.memmap(f"{prefix}.bin", index.dtype, "r")[ends] != eos).any():
        raise InputError(f"{prefix}.bin is damaged, or does not belong with {prefix}.idx")


def _fingerprint(path: Path) -> str:
    """Git may change the line ends of text, and a user may say where BERT has moved to."""
    content = path.read_bytes()
    content = _BERT_NAME.sub(b"", content) if path.name == "bert.settings.json" else content
    content = content.replace(b"\r\n", b"\n") if path.suffix in (".json", ".cfg") else content
    return hashlib.sha256(content).hexdigest()[:16]
