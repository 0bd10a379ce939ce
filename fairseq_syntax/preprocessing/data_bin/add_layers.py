"""What --add-layers keeps of a folder: its sentences, vocabularies and other annotations."""

import re
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from fairseq.data import data_utils

from fairseq_syntax.data.folder import DataFolder, Metadata
from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.errors import InputError
from fairseq_syntax.preprocessing.binarize import Encoded
from fairseq_syntax.preprocessing.settings import STEPS, PreprocessSettings

_OF_TREES = re.compile(r".*\.(tree|words)\.(bin|idx)|(phrases|tags)\..*")
_OF_WORDS = re.compile(r".*\.(bert|graph)\.(bin|idx)|(bert|relations)\..*")


def settings_for(
    s: PreprocessSettings, folder: DataFolder, earlier: Metadata | None
) -> PreprocessSettings:
    """With the folder's dictionaries and, unless flags say otherwise, its way of cutting text."""
    languages = folder.source, folder.target
    srcdict, tgtdict = map(folder.dictionary, languages)
    if not srcdict.is_file():
        raise InputError(f"--add-layers needs a data-bin in --destdir, and there is no {srcdict}")
    s = replace(s, srcdict=srcdict, tgtdict=tgtdict, joined_dictionary=False)
    if earlier and earlier.is_cut_by_us and s.pipeline_flags:
        raise InputError(f"{folder.path} was cut by us, so it takes no {s.pipeline_flags[0]}")
    if not earlier or s.pipeline_flags or s.sentencepiece_model or s.whole_words:
        return s
    names = folder.sentencepiece, folder.bpe_codes, folder.truecase
    models, codes, truecase = (tuple(filter(Path.exists, map(x, languages))) for x in names)
    flags = {key: value for key, value in (earlier.pipeline or {}).items() if key in STEPS}
    flags |= {"bpe": "subword_nmt"} if codes else {}  # fastBPE's codes were converted.
    flags |= {"sentencepiece_model": models, "bpe_codes": codes, "truecase_model": truecase}
    return replace(s, whole_words=earlier.whole_words, **flags)


def check_room(s: PreprocessSettings, folder: DataFolder, earlier: Metadata | None) -> None:
    """Refuse to replace an annotation unasked, or to spoil the word table, which two share."""
    has_bert, has_parses = folder.bert()[0].exists(), folder.relations().exists()
    if earlier and earlier.source_lang != s.source_lang:
        pair = f"-s {earlier.source_lang} -t {earlier.target_lang}"
        raise InputError(f"the annotations in {s.destdir} are for {pair}; see --overwrite")
    if (s.bert or s.source_graphs) and (has_bert > bool(s.bert) or has_parses > s.source_graphs):
        raise InputError(
            f"{folder.path} stores BERT's pieces and the source's parses together: "
            "pass both --source-graphs and --bert, or --overwrite to replace what is there"
        )
    adds_words = bool(s.bert) > has_bert or s.source_graphs > has_parses
    for split in s.prefixes:
        is_made = {
            folder.trees(split): s.target_trees,
            folder.graphs(split): (s.bert or s.source_graphs) and not adds_words,
        }
        for prefix in filter(is_made.get, is_made):
            if Path(f"{prefix}.idx").exists():
                raise InputError(f"{prefix}.bin is there already; pass --overwrite to replace it")


def replaced_files(s: PreprocessSettings, earlier: Metadata, now: Metadata) -> set[str]:
    """The earlier files that cannot stay: all the annotations of a kind share their symbols."""
    before = {k: x for k, x in earlier.fingerprints.items() if ".bin:" not in k}  # See check_room.
    changed = [k.partition(":")[0] for k, x in now.fingerprints.items() if before.get(k, x) != x]
    if changed and not s.overwrite:
        raise InputError(f"{s.destdir / changed[0]} would change; pass --overwrite to replace it")
    differing = {*changed} | ({*now.files} ^ {*earlier.files})
    symbols = [name for name in differing if not name.endswith((".bin", ".idx"))]
    is_reversed = earlier.source_lang != now.source_lang
    kinds = [
        kind
        for kind, is_made in ((_OF_TREES, s.target_trees), (_OF_WORDS, s.bert or s.source_graphs))
        if is_reversed or (is_made and any(map(kind.fullmatch, symbols)))
    ]
    replaced = {name for name in earlier.files if any(kind.fullmatch(name) for kind in kinds)}
    for path in sorted(s.destdir.glob("*.bin")):
        if path.name in replaced and path.name.partition(".")[0] not in s.prefixes:
            raise InputError(f"{path} would no longer fit; give that split too, or delete it")
    return replaced


def merge(earlier: Metadata, now: Metadata, replaced: set[str], s: PreprocessSettings) -> Metadata:
    kept = {k: v for k, v in earlier.fingerprints.items() if k.partition(":")[0] not in replaced}
    return replace(
        now,
        fingerprints=kept | now.fingerprints,
        parser=now.parser if s.trainpref and (s.source_graphs or s.bert) else earlier.parser,
        headed=now.headed if s.target_trees else earlier.headed,
        files=sorted({*earlier.files} - replaced | {*now.files}),
    )


class StoredPairs:
    """Selects the new annotations of the pairs that a folder of ours holds, and checks their text.

    Training data may have lost pairs when it was preprocessed, so there others are passed over.
    """

    def __init__(self, vocabularies: Vocabularies, old: DataFolder, split: str) -> None:
        self._split, self._next, self._codec = split, 0, vocabularies.target
        new, self._prefix = vocabularies.folder, old.text(split, old.source)
        self._texts = new.text(split, new.source), new.text(split, new.target)
        self._sources = data_utils.load_indexed_dataset(str(self._prefix))
        self._targets = data_utils.load_indexed_dataset(str(old.text(split, old.target)))
        if self._sources is None:
            raise InputError(f"--add-layers needs {self._prefix}.bin and .idx")

    def __call__(self, encoded: Encoded) -> Encoded:
        sources, targets = (encoded.pop(prefix, []) for prefix in self._texts)
        rows = []
        for row, (source, target) in enumerate(zip_longest(sources, targets)):
            if self._is_next(source, target):
                rows.append(row)
                self._next += 1
            elif not self._split.startswith("train"):
                self._refuse()
        return {prefix: [ids[row] for row in rows] for prefix, ids in encoded.items()}

    def finish(self) -> None:
        if self._next < len(self._sources):
            self._refuse()

    def _is_next(self, source: list[int], target: list[int] | None) -> bool:
        """Targets are compared as text, since a tree changes where they are cut."""
        if self._next == len(self._sources) or source != self._sources[self._next].tolist():
            return False
        if target is None or self._targets is None:
            return True
        ours, stored = map(self._codec.text, (target, self._targets[self._next].tolist()))
        return ours.replace(" ", "") == stored.replace(" ", "")

    def _refuse(self) -> None:
        raise InputError(
            f"the {self._split} files are not those that {self._prefix}.bin was made from: "
            f"they differ at its sentence {self._next + 1}"
        )
