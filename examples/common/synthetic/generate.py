"""Write a synthetic German-English corpus with exact dependency and constituency trees."""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import constituents
import dependencies
import english
import german
from grammar import Sampler

DEFAULT_SIZES = {"train": 6000, "valid": 200, "test": 200}
WORDS_PER_SENTENCE = range(4, 17)
MAX_SENTENCES = 200_000  # The corpus is held in memory.
PATIENCE = 10_000  # Useless draws in a row after which the grammar counts as exhausted.


class TooManySentences(Exception):
    """More sentences were asked for than can be found."""


@dataclass(frozen=True)
class Example:
    source: list[dependencies.Word]
    target: constituents.Phrase


def distinct_examples(seed: int) -> Iterator[Example]:
    """Yield examples of a fit length, no German sentence twice, while new ones turn up."""
    sampler = Sampler(seed)
    seen: set[str] = set()
    misses = 0
    while misses < PATIENCE:
        sentence = sampler.sentence()
        example = Example(german.realise(sentence), english.realise(sentence))
        de, en = dependencies.text(example.source), constituents.text(example.target)
        if de not in seen and all(len(line.split()) in WORDS_PER_SENTENCE for line in (de, en)):
            seen.add(de)
            misses = 0
            yield example
        else:
            misses += 1


def draw_splits(sizes: dict[str, int], seed: int) -> dict[str, list[Example]]:
    """Draw the training set last, so that its size does not change the other two."""
    wanted = sum(sizes.values())
    if wanted > MAX_SENTENCES:
        raise TooManySentences(f"asked for {wanted} sentences, but the limit is {MAX_SENTENCES}")
    examples = distinct_examples(seed)
    splits = {name: list(islice(examples, sizes[name])) for name in ("test", "valid", "train")}
    found = sum(map(len, splits.values()))
    if found < wanted:
        raise TooManySentences(f"asked for {wanted} sentences, but found only {found}")
    return splits


def write_split(directory: Path, name: str, examples: list[Example]) -> None:
    files = {
        "de": (dependencies.text(example.source) + "\n" for example in examples),
        "en": (constituents.text(example.target) + "\n" for example in examples),
        "en.tree": (constituents.brackets(example.target) + "\n" for example in examples),
        "de.conllu": (
            dependencies.conllu(example.source, f"{name}-{number}")
            for number, example in enumerate(examples, start=1)
        ),
    }
    for suffix, entries in files.items():
        with (directory / f"{name}.{suffix}").open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(entries)


def natural_number(argument: str) -> int:
    if not argument.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, 0 or more, not {argument!r}")
    return int(argument)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("out_dir", metavar="OUT_DIR", type=Path, help="created if missing")
    for name, size in DEFAULT_SIZES.items():
        parser.add_argument(
            f"--{name}", metavar="N", type=natural_number, default=size, help="sentence pairs"
        )
    parser.add_argument("--seed", metavar="N", type=natural_number, default=1, help="random seed")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    sizes = {name: getattr(arguments, name) for name in DEFAULT_SIZES}
    try:
        splits = draw_splits(sizes, arguments.seed)
        arguments.out_dir.mkdir(parents=True, exist_ok=True)
        for name, examples in splits.items():
            write_split(arguments.out_dir, name, examples)
    except (TooManySentences, OSError) as error:
        sys.exit(f"generate.py: error: {error}")


if __name__ == "__main__":
    main()
