"""What --add-layers keeps of a folder: its sentences, its vocabularies and its other layers."""

import re
from dataclasses import replace
from pathlib import Path

from fairseq.data import indexed_dataset

from fairseq_syntax.data.folder import DataFolder, Metadata
from fairseq_syntax.data.settings import PreprocessSettings
from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.errors import InputError
from fairseq_syntax.preprocessing.binarize import Layers
from fairseq_syntax.preprocessing.data_bin.adopt import FLAGS, describes_pipeline

_OF_TREES = re.compile(r".*\.(tree|words)\.(bin|idx)|(phrases|tags)\..*")
_OF_WORDS = re.compile(r".*\.(bert|graph)\.(bin|idx)|(bert|relations)\..*")


def settings_for(s: PreprocessSettings, folder: DataFolder) -> PreprocessSettings:
    """With the folder's dictionaries and, unless flags say otherwise, its way of cutting text."""
    languages = folder.source, folder.target
    srcdict, tgtdict = map(folder.dictionary, languages)
    s = replace(s, srcdict=srcdict, tgtdict=tgtdict, joined_dictionary=False)
    earlier = Metadata.load(folder.path)
    if not earlier or describes_pipeline(s) or s.sentencepiece_model or s.whole_words:
        return s
    names = folder.sentencepiece, folder.bpe_codes, folder.truecase
    models, codes, truecase = (tuple(filter(Path.exists, map(x, languages))) for x in names)
    flags = {key: value for key, value in (earlier.pipeline or {}).items() if key in FLAGS}
    flags |= {"bpe": "subword_nmt"} if codes else {}  # fastBPE's codes were converted.
    flags |= {"sentencepiece_model": models, "bpe_codes": codes, "truecase_model": truecase}
    return replace(s, whole_words=earlier.whole_words, **flags)


def check_room(s: PreprocessSettings, folder: DataFolder) -> None:
    """Refuse to replace a layer unasked, or to spoil the table that BERT and the parses share."""
    has_bert, has_parses = folder.bert()[0].exists(), folder.relations().exists()
    if s.overwrite:
        return
    if (s.bert or s.source_graphs) and (has_bert > bool(s.bert) or has_parses > s.source_graphs):
        raise InputError(
            f"{folder.path} stores BERT's pieces and the source's parses together: "
            "pass both --source-graphs and --bert, or --overwrite to replace what is there"
        )
    adds_words = bool(s.bert) > has_bert or s.source_graphs > has_parses
    for split in s.prefixes:
        layers = [folder.trees(split)] * s.target_trees
        layers += [folder.graphs(split)] * bool((s.bert or s.source_graphs) and not adds_words)
        for layer in layers:
            if Path(f"{layer}.idx").exists():
                raise InputError(f"{layer}.bin is there already; pass --overwrite to replace it")


def replaced_files(s: PreprocessSettings, earlier: Metadata, now: Metadata) -> set[str]:
    """The earlier files that cannot stay: all the layers of a kind share their symbols."""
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
        parser=now.parser if s.source_graphs or s.bert else earlier.parser,
        headed=now.headed if s.target_trees else earlier.headed,
        files=sorted({*earlier.files} - replaced | {*now.files}),
    )


class StoredPairs:
    """Selects the new layers of the pairs that a folder of ours holds, and checks their text.

    Training data may have lost pairs when it was preprocessed, so there others are passed over.
    """

    def __init__(
        self, vocabularies: Vocabularies, old: DataFolder, split: str, text: object
    ) -> None:
        self._split, self._text, self._next, new = split, text, 0, vocabularies.folder
        self._prefix = old.text(split, old.source)
        if indexed_dataset.infer_dataset_impl(str(self._prefix)) != "mmap":
            raise InputError(
                f"--add-layers needs {self._prefix}.bin and .idx, in fairseq's mmap format"
            )
        self._texts = [new.text(split, language) for language in (new.source, new.target)]
        prefixes = (str(old.text(split, language)) for language in (old.source, old.target))
        self._sides = [
            (layer, codec, indexed_dataset.MMapIndexedDataset(prefix))
            for layer, codec, prefix in zip(
                self._texts, (vocabularies.source, vocabularies.target), prefixes
            )
            if indexed_dataset.MMapIndexedDataset.exists(prefix)
        ]

    def __call__(self, layers: Layers) -> Layers:
        rows = []
        for row in range(len(layers[self._texts[0]])):
            if self._is_next(layers, row):
                rows.append(row)
                self._next += 1
            elif not self._split.startswith("train"):
                self._refuse()
        return {k: [ids[row] for row in rows] for k, ids in layers.items() if k not in self._texts}

    def finish(self) -> None:
        if self._next < len(self._sides[0][2]):
            self._refuse()

    def _is_next(self, layers: Layers, row: int) -> bool:
        """We put a space before an unknown word, and stock fairseq does not, so none counts."""
        if self._next == len(self._sides[0][2]):
            return False
        layer, codec, stored = self._sides[0]
        ids = layers[layer][row]
        if ids != stored[self._next].tolist() and codec.dictionary.unk() not in ids:
            return False
        return all(
            codec.text(layers[layer][row]).replace(" ", "")
            == codec.text(stored[self._next].tolist()).replace(" ", "")
            for layer, codec, stored in self._sides
            if layer in layers
        )

    def _refuse(self) -> None:
        count = len(self._sides[0][2])
        if self._next == count:
            raise InputError(
                f"{self._text} has more sentences than the {count} of {self._prefix}.bin"
            )
        raise InputError(
            f"{self._text}: sentence {self._next + 1} is not that of {self._prefix}.bin, "
            "or is cut differently"
        )
