"""Text, trees and parses to a data folder, in two streaming passes.

The first pass checks the pairs, counts their words and spools them to disk. The second encodes them
with the vocabularies learnt in between. Everything is written to a staging folder, and moved into
place only when it is complete.
"""

import pickle
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from fairseq_syntax.data.adopt import adopt, has_pipeline, word_by_word
from fairseq_syntax.data.bert_tokenizer import BertTokenizer
from fairseq_syntax.data.binarize import Binarizer, Layers, LayerWriter, check_same_sentences
from fairseq_syntax.data.binarize_beside import BesideBinarizer
from fairseq_syntax.data.corpus import EMPTY_LINE, FAILED_PARSE, Corpus, Record
from fairseq_syntax.data.data_bin import DataBin
from fairseq_syntax.data.folder import METADATA, WEIGHTS, DataFolder, Metadata
from fairseq_syntax.data.learn import Counts, check_flags, learn_vocabularies
from fairseq_syntax.data.pipeline import Pipeline
from fairseq_syntax.data.settings import TREEBANK_TARGET, PreprocessSettings
from fairseq_syntax.data.staging import publish, recover, staging_folder
from fairseq_syntax.data.summary import Summary
from fairseq_syntax.data.treebank import Treebank, find_treebank
from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.errors import InputError, flag_name
from fairseq_syntax.syntax.conllu import is_conllu
from fairseq_syntax.workers import map_in_order

_CHUNK = 500

Reader = Corpus | Treebank | DataBin


def preprocess(settings: PreprocessSettings) -> str:
    """Write the data folder, and return a summary for the user."""
    s = _for_treebank(settings) if settings.treebank else _for_pairs(settings)
    destination = DataFolder(s.destdir, s.source_lang, s.target_lang)
    if s.add_layers:
        srcdict, tgtdict = map(destination.dictionary, (s.source_lang, s.target_lang))
        s = replace(s, srcdict=srcdict, tgtdict=tgtdict, joined_dictionary=False)
    recover(s.destdir)
    _check_settings(s)
    is_theirs = has_pipeline(s, destination)
    check_flags(s, is_theirs)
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
        counts, summaries = Counts(), {}
        for split, corpus in corpora.items():
            reader = corpus
            if codecs:
                reader = DataBin.find(corpus, destination, split, codecs, has_bert=bool(bert))
            summaries[split] = _read(s, split, reader, staged.parent / split, counts)
        vocabularies = learn_vocabularies(s, counts, staging, bert, codecs)
        for split, corpus in corpora.items():
            binarizer = Binarizer(split, vocabularies, bool(s.sentencepiece_model), s.treebank)
            if codecs:
                binarizer = BesideBinarizer(
                    split, vocabularies, True, by_word=word_by_word(s, codecs[1])
                )
            _write(binarizer, staged.parent / split, summaries[split], s.workers)
            if s.add_layers and not codecs:
                check_same_sentences(staging, destination, split, corpus.source or corpus.graphs)
                for language in (s.source_lang, s.target_lang):
                    for suffix in ("bin", "idx"):
                        Path(f"{staging.text(split, language)}.{suffix}").unlink(missing_ok=True)
        earlier = _earlier_files(s.destdir)
        kept = earlier & _data_bin(destination) if s.add_layers else set()
        _save_vocabularies(s, vocabularies, counts, kept)
        publish(staged, s.destdir, outdated=earlier - kept)
    return "\n".join(summaries[name].describe(name, c.size) for name, c in corpora.items())


def _for_pairs(s: PreprocessSettings) -> PreprocessSettings:
    """From here on, `target_trees` and `source_graphs` stand for any parses of their side."""
    if s.target_trees and s.target_dependencies:
        raise InputError("--target-trees and --target-dependencies exclude each other")
    if s.source_graphs and not s.bert:
        raise InputError("--source-graphs needs --bert; --source-dependencies does not")
    trees, graphs = (
        s.target_trees or s.target_dependencies,
        s.source_graphs or s.source_dependencies,
    )
    return replace(s, target_trees=trees, source_graphs=graphs)


def _for_treebank(s: PreprocessSettings) -> PreprocessSettings:
    refused = ("target_lang", "source_graphs", "source_dependencies", "joined_dictionary")
    for flag in (*refused, "add_layers"):
        if getattr(s, flag):
            raise InputError(f"--treebank does not take {flag_name(flag)}")
    if s.prefixes and is_conllu(find_treebank(next(iter(s.prefixes.values())), s)):
        s = replace(s, target_dependencies=True)
    return replace(s, target_lang=TREEBANK_TARGET, target_trees=True, source_graphs=bool(s.bert))


def _check_settings(s: PreprocessSettings) -> None:
    if not s.target_lang:
        raise InputError("give --target-lang, or --treebank")
    if not s.prefixes:
        raise InputError("give --trainpref, --validpref or --testpref")
    if s.source_lang == s.target_lang:
        raise InputError(f"the source and target language are both {s.source_lang!r}")
    if s.add_layers and not (s.target_trees or s.source_graphs or s.bert):
        raise InputError("--add-layers needs --target-trees, --source-graphs or another layer")
    if earlier := _earlier_files(s.destdir):
        if WEIGHTS in earlier:
            raise InputError(f"{s.destdir} holds an exported model; choose another --destdir")
        if not s.overwrite:
            raise InputError(f"{s.destdir} already holds data; pass --overwrite to replace it")
    elif not s.add_layers and any(s.destdir.glob("*.idx")):
        raise InputError(
            f"{s.destdir} already holds a data-bin; choose another --destdir, "
            "or pass --add-layers to put our layers beside it"
        )


def _read(
    settings: PreprocessSettings, split: str, corpus: Reader, spool: Path, counts: Counts
) -> Summary:
    """The first pass. Only training data is counted, and only training data may lose lines."""
    is_train = split.startswith("train")
    may_drop = is_train and not settings.add_layers
    check = partial(_check_chunk, corpus, may_drop, settings.whole_words)
    summary = Summary()
    with spool.open("wb") as file, _progress(f"reading {split}", corpus.size) as progress:
        for pairs, words, part in map_in_order(check, corpus.chunks(_CHUNK), settings.workers):
            pickle.dump(pairs, file)
            summary.add(part)
            if is_train:
                counts.add(words)
            progress.update(min(_CHUNK, corpus.size - progress.n))
    if not summary.kept:
        raise InputError(f"no pair is left: {summary.describe(split, corpus.size)}")
    return summary


def _check_chunk(
    corpus: Reader, may_drop: bool, whole_words: bool, records: list[Record]
) -> tuple[bytes, Counts, Summary]:
    """The kept pairs stay pickled, so that the main process need not look at them."""
    kept, counts, summary = [], Counts(), Summary()
    for pair in map(corpus.check, records):
        dropped = may_drop and (EMPTY_LINE in pair.notes or FAILED_PARSE in pair.notes)
        for note in pair.notes:
            summary.note(f"{'dropped' if dropped else 'kept'}, {note}", pair.number)
        if not dropped:
            kept.append(pair)
            counts.count(pair, whole_words)
    summary.kept = len(kept)
    return pickle.dumps(kept), counts, summary


def _write(binarizer: Binarizer, spool: Path, summary: Summary, workers: int) -> None:
    """The second pass."""
    writer = LayerWriter(binarizer.vocabularies)
    encode = partial(_encode_chunk, binarizer)
    with _progress(f"writing {binarizer.split}", summary.kept) as progress:
        for layers, part in map_in_order(encode, _unspool(spool), workers):
            writer.add(layers)
            summary.add(part)
            progress.update(max(map(len, layers.values()), default=0))
    writer.finish()


def _unspool(spool: Path) -> Iterator[bytes]:
    with spool.open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)


def _encode_chunk(binarizer: Binarizer, pairs: bytes) -> tuple[Layers, Summary]:
    return binarizer.encode(pickle.loads(pairs))


def _progress(description: str, total: int) -> tqdm:
    return tqdm(desc=description, total=total, unit=" lines", leave=False, disable=None)


def _save_vocabularies(
    settings: PreprocessSettings, vocabularies: Vocabularies, counts: Counts, kept: set[str]
) -> None:
    folder, codec, parser = vocabularies.folder, vocabularies.source, counts.usual_parser()
    vocabularies.save(dictionaries=not settings.add_layers)
    Metadata(
        source_lang=folder.source,
        target_lang=folder.target,
        whole_words=settings.whole_words,
        fingerprints=vocabularies.fingerprints(trees=True, graphs=True),
        parser=vars(parser) if parser else None,
        treebank=settings.treebank,
        headed=bool(vocabularies.trees and vocabularies.trees.are_headed),
        pipeline=vars(codec.settings) if isinstance(codec, Pipeline) else None,
        files=sorted(kept | {path.name for path in folder.path.iterdir()}),
    ).save(folder.path)


def _earlier_files(folder: Path) -> set[str]:
    """The names that an earlier run wrote."""
    metadata = Metadata.load(folder)
    return {METADATA, *metadata.files} if metadata else set()


def _data_bin(folder: DataFolder) -> set[str]:
    """The names of the dictionaries and token ids, which --add-layers leaves as they are."""
    languages = folder.source, folder.target
    patterns = [f"{folder.text('*', language).name}.???" for language in languages]
    patterns += [folder.dictionary(language).name for language in languages]
    return {path.name for pattern in patterns for path in folder.path.glob(pattern)}
