"""Measure how well tags and placeholders come through `translate`, and what they cost.

DATA holds the tagged sets: {eurlex,glossary}.{de,en} from mt-markup-tags, and xquad-LANG.{LANG,en},
in which one <b> encloses the answer. MODEL is an exported German to English model.

spans     Given the reference without its tags, the share of tags around exactly the right words.
          Settings were chosen on the lines whose English text has an even CRC-32; the others are
          held out. With --aligner the model's language does not matter, so all sets are used.
whole     The outputs that are well formed, have their source's tags, and have the words of the
          untagged source's translation.
messages  The German messages of --catalogue whose placeholders all come out once.
speed     CPU time for the same sentences with and without tags, in alternation.
"""

import argparse
import gettext
import html
import logging
import re
import time
import zlib
from pathlib import Path
from statistics import fmean
from typing import Any
from xml.etree import ElementTree

import fairseq_syntax
from fairseq_syntax.io.lines import read_lines

TAG = re.compile(r"<[^>]*>")
PRINTF = re.compile(r"%(?:\d\$)?[-+#]?[\d.*]*[hlzj]*[a-zA-Z%]")
GERMAN = {"xquad-de": "de", "glossary": "de"}
OTHERS = {"xquad-ru": "ru", "xquad-zh": "zh"}
MESSAGES = 200


def untagged(line: str) -> str:
    return TAG.sub("", line)


def spans_of(line: str) -> dict[str, tuple[int, int]]:
    """For each opening tag, the characters that it encloses, counting all but spaces."""
    spans, stack, count = {}, [], 0
    for part in re.split(f"({TAG.pattern})", line):
        if part.startswith("</"):
            tag, start = stack.pop()
            spans[tag] = start, count
        elif part.startswith("<"):
            stack.append((part, count))
        else:
            count += len("".join(html.unescape(part).split()))
    return spans


def spans(model: Any, args: argparse.Namespace) -> None:
    for name, language in (GERMAN | OTHERS if args.aligner else GERMAN).items():
        sources, references = ([*read_lines(args.data / f"{name}.{x}")] for x in (language, "en"))
        given = [*map(untagged, references)]
        results = model.translate(sources, translation=given, markup="xml", aligner=args.aligner)
        rows = [
            (spans_of(result.text).get(tag) == span, zlib.crc32(html.unescape(text).encode()) % 2)
            for result, reference, text in zip(results, references, given)
            for tag, span in spans_of(reference).items()
        ]
        every, held_out = [right for right, _ in rows], [right for right, odd in rows if odd]
        print(f"{name}: {fmean(every):.1%} of {len(every)}", end="; ")
        print(f"held out: {fmean(held_out):.1%} of {len(held_out)}", flush=True)


def is_well_formed(line: str) -> bool:
    try:
        ElementTree.fromstring(f"<line>{line}</line>")
    except ElementTree.ParseError:
        return False
    return True


def whole(model: Any, args: argparse.Namespace) -> None:
    for name, language in ({"eurlex": "de"} | GERMAN | OTHERS).items():
        sources = [*read_lines(args.data / f"{name}.{language}")]
        tagged, plain = (
            [result.text for result in model.translate(lines, markup="xml", beam=args.beam)]
            for lines in (sources, [*map(untagged, sources)])
        )
        tags = sum(
            sorted(TAG.findall(a)) == sorted(TAG.findall(b)) for a, b in zip(sources, tagged)
        )
        words = sum(untagged(a) == b for a, b in zip(tagged, plain))
        print(
            f"{name}: of {len(sources)}, {sum(map(is_well_formed, tagged))} are well formed", end=""
        )
        print(f", {tags} have their tags and {words} the same words", flush=True)


def messages(model: Any, args: argparse.Namespace) -> None:
    with args.catalogue.open("rb") as file:
        texts = vars(gettext.GNUTranslations(file))["_catalog"].values()
    lines = sorted({x.strip() for x in texts if PRINTF.search(x) and "\n" not in x.strip()})
    lines = lines[:: max(len(lines) // MESSAGES, 1)][:MESSAGES]
    results = model.translate(lines, beam=args.beam)
    found = [(PRINTF.findall(line), PRINTF.findall(x.text)) for line, x in zip(lines, results)]
    print(f"of {len(lines)} messages, {sum(sorted(a) == sorted(b) for a, b in found)}", end="")
    print(f" have each placeholder once, and {sum(x.failed for x in results)} are marked")


def speed(model: Any, args: argparse.Namespace) -> None:
    tagged = [*read_lines(args.data / "xquad-de.de")][::4]
    plain = [html.unescape(untagged(line)) for line in tagged]
    variants = {"off": (plain, "off"), "no markup": (plain, "auto"), "tags": (tagged, "auto")}
    seconds: dict[str, list[float]] = {name: [] for name in variants}
    for _ in range(3):
        for name, (lines, markup) in variants.items():
            start = time.process_time()
            model.translate(lines, markup=markup, beam=args.beam, aligner=args.aligner)
            seconds[name].append(time.process_time() - start)
    for name, times in seconds.items():
        print(f"{name}: {min(times):.2f} s, {min(times) / min(seconds['off']) - 1:+.1%}")


def main() -> None:
    measures = {measure.__name__: measure for measure in (spans, whole, messages, speed)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("measures", nargs="+", choices=measures)
    parser.add_argument("--aligner", metavar="BERT")
    parser.add_argument("--beam", type=int, default=5)
    parser.add_argument("--catalogue", type=Path, metavar="FILE.mo", help="German, from gettext")
    args = parser.parse_args()
    if "messages" in args.measures and not args.catalogue:
        parser.error("messages needs --catalogue")
    logging.basicConfig(level=logging.ERROR)
    model = fairseq_syntax.load(args.model)
    for name in args.measures:
        measures[name](model, args)


if __name__ == "__main__":
    main()
