"""Text, trees and parses to a data folder.

Everything is written to a staging folder, and moved into place only when it is complete.
"""

import filecmp
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairseq_syntax.data.codecs.bert_tokenizer import BertTokenizer
from fairseq_syntax.data.codecs.pipeline import Pipeline
from fairseq_syntax.data.folder import WEIGHTS, DataFolder, Metadata
from fairseq_syntax.data.integrity import fingerprint_annotations, fingerprint_files
from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.errors import InputError
from fairseq_syntax.io.staging import publish, recover, staging_folder
from fairseq_syntax.preprocessing.binarize import Binarizer
from fairseq_syntax.preprocessing.build_vocabulary import Counts, learn_vocabularies
from fairseq_syntax.preprocessing.corpus import Corpus
from fairseq_syntax.preprocessing.data_bin import add_layers
from fairseq_syntax.preprocessing.data_bin.adopt import adopt, judge_raw_text, word_by_word
from fairseq_syntax.preprocessing.data_bin.binarize_beside import BesideBinarizer
from fairseq_syntax.preprocessing.data_bin.reader import DataBin
from fairseq_syntax.preprocessing.flags import complete
from fairseq_syntax.preprocessing.passes import read_split, write_split
from fairseq_syntax.preprocessing.settings import PreprocessSettings
from fairseq_syntax.preprocessing.treebank import Treebank


def preprocess(settings: PreprocessSettings) -> str:
    """Write the data folder, and return a summary for the user."""
    s = complete(settings)
    destination = DataFolder(s.destdir, s.source_lang, s.target_lang)
    recover(s.destdir)
    earlier = Metadata.load(s.destdir)
    _check_destination(s, destination, earlier)
    s = add_layers.settings_for(s, destination, earlier) if s.add_layers else s
    is_theirs = s.add_layers and not (earlier and earlier.is_cut_by_us)
    corpora: dict[str, Any] = {
        split: Treebank.find(prefix, s)
        if s.treebank
        else Corpus.find(prefix, s, split.startswith("test"), is_theirs)
        for split, prefix in s.prefixes.items()
    }
    bert = BertTokenizer.from_pretrained(s.bert) if s.bert else None
    with staging_folder(s.destdir) as staged:
        staging = replace(destination, path=staged)
        codecs = adopt(s, destination, staging) if is_theirs else None
        counts, summaries, readers = Counts(), {}, {}
        for split, corpus in corpora.items():
            if codecs:
                readers[split] = DataBin.find(corpus, destination, split, codecs, bool(bert))
            reader = readers.get(split, corpus)
            summaries[split] = read_split(s, split, reader, staged.parent / split, counts)
        vocabularies = learn_vocabularies(s, counts, staging, bert, codecs)
        for split, summary in summaries.items():
            binarizer = Binarizer(split, vocabularies, bool(s.sentencepiece_model), s.treebank)
            stored = None
            if codecs:
                by_word = word_by_word(s, codecs[1])
                binarizer = BesideBinarizer(split, vocabularies, True, by_word=by_word)
            elif s.add_layers:
                stored = add_layers.StoredPairs(vocabularies, destination, split)
            write_split(binarizer, staged.parent / split, summary, s.workers, stored or dict)
            if stored:
                stored.finish()
        vocabularies.save(dictionaries=not s.add_layers)
        metadata = _describe(s, vocabularies, counts, destination)
        remarks = judge_raw_text(metadata, [*readers.values()], destination) if codecs else []
        _publish(s, metadata, staged)
    return "\n".join([*(summaries[x].describe(x, c.size) for x, c in corpora.items()), *remarks])


def _check_destination(s: PreprocessSettings, folder: DataFolder, earlier: Metadata | None) -> None:
    """Only an earlier run's files are replaced, on request, and only if they are made again."""
    own, indexed = earlier.files if earlier else [], {path.name for path in s.destdir.glob("*.idx")}
    if WEIGHTS in own:
        raise InputError(f"{s.destdir} holds an exported model; choose another --destdir")
    if s.add_layers:
        if not s.overwrite:
            add_layers.check_room(s, folder, earlier)
    elif indexed - {*own}:
        raise InputError(
            f"{s.destdir} already holds a data-bin; choose another --destdir, "
            "or pass --add-layers to put annotations beside it"
        )
    elif earlier and not s.overwrite:
        raise InputError(f"{s.destdir} already holds data; pass --overwrite to replace it")
    elif lost := sorted({name.partition(".")[0] for name in indexed} - s.prefixes.keys()):
        raise InputError(
            f"{s.destdir} has the split {lost[0]}, which this run would not make again; "
            f"give it too, delete {s.destdir / lost[0]}.*, or choose another --destdir"
        )


def _describe(
    s: PreprocessSettings, vocabularies: Vocabularies, counts: Counts, destination: DataFolder
) -> Metadata:
    folder, codec, parser = vocabularies.folder, vocabularies.source, counts.usual_parser()
    return Metadata(
        source_lang=folder.source,
        target_lang=folder.target,
        whole_words=s.whole_words,
        fingerprints=vocabularies.fingerprints(trees=True, graphs=True)
        | fingerprint_files(folder.path)
        | fingerprint_annotations(folder, folder, destination),
        parser=vars(parser) if parser else None,
        treebank=s.treebank,
        headed=bool(vocabularies.trees and vocabularies.trees.are_headed),
        pipeline=vars(codec.settings) if isinstance(codec, Pipeline) else None,
        files=sorted(path.name for path in folder.path.iterdir()),
    )


def _publish(s: PreprocessSettings, metadata: Metadata, staged: Path) -> None:
    """An earlier run's files are removed, but for those that --add-layers keeps. No others are."""
    earlier = Metadata.load(s.destdir)
    outdated = {*earlier.files} if earlier else set()
    for name in sorted({*metadata.files} - outdated):
        if not (theirs := s.destdir / name).exists():
            continue
        if not filecmp.cmp(theirs, staged / name, shallow=False):
            raise InputError(f"{theirs} is not ours to replace; move it, or change --destdir")
        (staged / name).unlink()  # The user's own copy serves, and stays the user's.
        metadata.files.remove(name)
    if earlier and s.add_layers:
        outdated = add_layers.replaced_files(s, earlier, metadata)
        metadata = add_layers.merge(earlier, metadata, outdated, s)
    metadata.save(staged)
    publish(staged, s.destdir, outdated)
