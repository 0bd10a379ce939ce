"""The two streaming passes over a split.

The first checks the pairs, counts their words and spools them to disk. The second encodes them with
the vocabularies learnt in between.
"""

import pickle
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from tqdm import tqdm

from fairseq_syntax.errors import InputError
from fairseq_syntax.io.workers import map_in_order
from fairseq_syntax.preprocessing.binarize import Binarizer, DatasetWriter, Encoded
from fairseq_syntax.preprocessing.build_vocabulary import Counts
from fairseq_syntax.preprocessing.corpus import EMPTY_LINE, FAILED_PARSE, Corpus, Record
from fairseq_syntax.preprocessing.data_bin.reader import DataBin
from fairseq_syntax.preprocessing.settings import PreprocessSettings
from fairseq_syntax.preprocessing.summary import Summary
from fairseq_syntax.preprocessing.treebank import Treebank

_CHUNK = 500

Reader = Corpus | Treebank | DataBin


def read_split(
    settings: PreprocessSettings, split: str, corpus: Reader, spool: Path, counts: Counts
) -> Summary:
    """The first pass. Only training data is counted, and only training data may lose lines."""
    is_train = split.startswith("train")
    may_drop = is_train and not settings.add_layers
    check = partial(_check_chunk, corpus, may_drop, settings.whole_words)
    records, summary = corpus.records(), Summary()
    chunks = iter(lambda: [*islice(records, _CHUNK)], [])
    with spool.open("wb") as file, _progress(f"reading {split}", corpus.size) as progress:
        for pairs, words, part in map_in_order(check, chunks, settings.workers):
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


def write_split(
    binarizer: Binarizer,
    spool: Path,
    summary: Summary,
    workers: int,
    select: Callable[[Encoded], Encoded],
) -> None:
    """The second pass. `select` chooses what is written of each chunk."""
    writer = DatasetWriter(binarizer.vocabularies)
    encode = partial(_encode_chunk, binarizer)
    with _progress(f"writing {binarizer.split}", summary.kept) as progress:
        for encoded, part in map_in_order(encode, _unspool(spool), workers):
            writer.add(select(encoded))
            summary.add(part)
            progress.update(max(map(len, encoded.values()), default=0))
    writer.finish()


def _unspool(spool: Path) -> Iterator[bytes]:
    with spool.open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)


def _encode_chunk(binarizer: Binarizer, pairs: bytes) -> tuple[Encoded, Summary]:
    return binarizer.encode(pickle.loads(pairs))


def _progress(description: str, total: int) -> tqdm:
    return tqdm(desc=description, total=total, unit=" lines", leave=False, disable=None)
