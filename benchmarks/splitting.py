"""Count the false and the missed cuts of sentence splitters, on PUD and on news.

DATA holds pud/LANG_pud-ud-test.conllu and news/PAIR/{valid,test}.LANG. A paragraph is three
sentences that follow each other. The `choice` set is the first half of PUD and the news validation
sets, and the `report` set is the second half and the test sets. Of news, only lines that end as a
sentence does are taken: nothing in a paragraph would show where a headline ends. Some lines hold
several sentences, so the last table leaves out those that plainly do: with text after a 。, or with
a capital after a word of five small letters and a full stop. Other libraries are compared if they
are installed: sentencex, pysbd, yasbd-lib and sentence-splitter.
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path
from typing import Any

import regex
from tabulate import tabulate

from fairseq_syntax import read_graphs
from fairseq_syntax.io.lines import read_lines
from fairseq_syntax.text.sentences import split
from fairseq_syntax.text.subwords import count_characters

Splitter = Callable[[str], Any]

PAIRS = {"en": "de-en", "de": "de-en", "ru": "ru-en", "zh": "zh-en"}
PARAGRAPHS = 200
ENDS = regex.compile(r"[.!?。！？][\"'“”»’)）]*$")
SEVERAL = regex.compile(r"。.*\p{L}|\p{Ll}{5}\.[\"”»]? [\"“„«]?\p{Lu}")
LIBRARIES: dict[str, Callable[[Any, str], Splitter]] = {
    "sentencex": lambda library, language: partial(library.segment, language),
    "pysbd": lambda library, language: library.Segmenter(language).segment,
    "yasbd": lambda library, language: library.BoundaryDetector(lang=language).segment,
    "sentence_splitter": lambda library, x: library.SentenceSplitter(x.replace("zh", "en")).split,
}


def cuts(sentences: Sequence[str]) -> set[int]:
    return {*accumulate(count_characters(text) for text in sentences if text.strip())}


def paragraphs(sentences: Sequence[str]) -> list[Sequence[str]]:
    return [sentences[start : start + 3] for start in range(0, len(sentences) - 2, 3)]


def found(splitter: Splitter, sentences: Sequence[str], language: str) -> set[int]:
    return cuts([*splitter(("" if language == "zh" else " ").join(sentences))])


def on_pud(splitter: Splitter, sentences: Sequence[str], language: str) -> str:
    pairs = [(found(splitter, own, language), cuts(own)) for own in paragraphs(sentences)]
    return f"{sum(len(a - b) for a, b in pairs)} / {sum(len(b - a) for a, b in pairs)}"


def on_news(splitter: Splitter, lines: Sequence[str], language: str) -> str:
    """The lines are spread evenly over the file, three at a time."""
    every = paragraphs([line for line in lines if ENDS.search(line)])
    chosen = [every[n * len(every) // PARAGRAPHS] for n in range(PARAGRAPHS)]
    three = sum(len(found(splitter, own, language)) == 3 for own in chosen)
    cut = sum(len(found(splitter, [line], language)) > 1 for own in chosen for line in own)
    return f"{three / PARAGRAPHS:.1%} / {cut / (3 * PARAGRAPHS):.1%}"


def splitters(language: str) -> dict[str, Splitter]:
    others = {x: make(import_module(x), language) for x, make in LIBRARIES.items() if find_spec(x)}
    return {"ours": partial(split, language=language), **others}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--set", choices=("choice", "report"), default="report")
    args = parser.parse_args()
    half, name = (slice(500), "valid") if args.set == "choice" else (slice(500, None), "test")
    tables: dict[str, dict[str, list[str]]] = {}
    for language, pair in PAIRS.items():
        texts = [x.text for x in read_graphs(args.data / f"pud/{language}_pud-ud-test.conllu")]
        lines = [*read_lines(args.data / f"news/{pair}/{name}.{language}")]
        single = [line for line in lines if not SEVERAL.search(line)]
        for title, measure, sentences in (
            ("PUD: false / missed cuts", on_pud, texts[half]),
            ("News lines: three come out / one is cut", on_news, lines),
            ("News sentences: three come out / one is cut", on_news, single),
        ):
            for label, splitter in splitters(language).items():
                row = tables.setdefault(title, {}).setdefault(label, [label])
                row.append(measure(splitter, sentences, language))
    for title, rows in tables.items():
        print(tabulate([*rows.values()], [title, *PAIRS], "github"), end="\n\n")


if __name__ == "__main__":
    main()
