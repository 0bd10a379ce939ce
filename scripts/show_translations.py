"""Shows the first translations in a fairseq-generate log, and draws the last one's tree."""

import sys
from pathlib import Path

from nltk import Tree

KINDS = {"S": "source", "T": "reference", "D": "output"}
SHOWN = 4


def last_fields(path: Path) -> dict[str, str]:
    """Each line's last field, by its first."""
    lines = path.read_text(encoding="utf-8").split("\n")
    return {line.partition("\t")[0]: line.rpartition("\t")[2] for line in lines}


def main(log: Path, trees: Path) -> None:
    texts = last_fields(log)
    for index in range(SHOWN):
        for kind, name in KINDS.items():
            print(f"{name:>10}  {texts[f'{kind}-{index}']}")
        print()
    print("The tree of the last output:\n")
    Tree.fromstring(last_fields(trees)[str(SHOWN - 1)]).pretty_print(unicodelines=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
