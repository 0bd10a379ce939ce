"""Make a small news corpus of the WMT test sets, which sacrebleu downloads."""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

from sacrebleu.dataset import DATASETS
from sacrebleu.utils import get_reference_files, get_source_file

Pair = tuple[str, str]  # The foreign sentence, and the English one.

YEARS = [f"wmt{year:02}" for year in range(8, 24)]
# For each language, the name and direction of its validation set and of its test set.
HELD_OUT = {
    "de": {"valid": ("wmt15", "de-en"), "test": ("wmt16", "de-en")},
    "ru": {"valid": ("wmt15", "ru-en"), "test": ("wmt16", "ru-en")},
    "zh": {"valid": ("wmt21", "en-zh"), "test": ("wmt17", "zh-en")},
}
MOST_UNEQUAL = 3  # The ratio of two sides' sizes in UTF-8, in which Chinese is about as long.


def read_set(name: str, direction: str) -> list[Pair]:
    paths = [get_source_file(name, direction), get_reference_files(name, direction)[0]]
    sides = [Path(path).read_bytes().decode().removesuffix("\n").split("\n") for path in paths]
    foreign, english = sides[::-1] if direction.startswith("en-") else sides
    return [
        (" ".join(a.split()), " ".join(b.split())) for a, b in zip(foreign, english, strict=True)
    ]


def pool(language: str) -> Iterator[Pair]:
    for name in YEARS:
        for direction in (f"{language}-en", f"en-{language}"):
            if direction in DATASETS[name].langpairs:
                yield from read_set(name, direction)


def for_training(pairs: Iterable[Pair], held_out: Iterable[Pair]) -> Iterator[Pair]:
    """Each pair once, unless a side of it is held out, empty, or far longer than the other."""
    barred = {sentence for pair in held_out for sentence in pair}
    for pair in dict.fromkeys(pairs):
        shorter, longer = sorted(len(sentence.encode()) for sentence in pair)
        if barred.isdisjoint(pair) and 0 < longer <= MOST_UNEQUAL * shorter:
            yield pair


def write_corpus(folder: Path, language: str) -> None:
    splits = {split: read_set(*place) for split, place in HELD_OUT[language].items()}
    splits["train"] = [*for_training(pool(language), splits["valid"] + splits["test"])]
    draft = folder.with_name(f"{folder.name}.part")
    draft.mkdir(parents=True, exist_ok=True)
    for split, pairs in splits.items():
        for ending, sentences in zip((language, "en"), zip(*pairs)):
            (draft / f"{split}.{ending}").write_bytes("".join(f"{s}\n" for s in sentences).encode())
        print(f"{folder / split}: {len(pairs):,} pairs")
    draft.rename(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="it gets a folder for each language, as de-en")
    parser.add_argument("languages", nargs="+", choices=[*HELD_OUT])
    args = parser.parse_args()
    for language in args.languages:
        if (folder := args.corpus / f"{language}-en").exists():
            print(f"{folder} is there already")
        else:
            write_corpus(folder, language)


if __name__ == "__main__":
    main()
