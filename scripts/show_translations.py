"""Shows a few translations from a fairseq-generate log, one drawn tree, and BLEU."""

import sys
from pathlib import Path

from nltk import Tree

KINDS = {"S": "source", "T": "reference", "D": "output"}


def main(log: Path, trees: Path, title: str) -> None:
    lines = log.read_text(encoding="utf-8").split("\n")
    texts = {line.partition("\t")[0]: line.rpartition("\t")[2] for line in lines}
    shown = [index for index in range(4) if f"S-{index}" in texts]
    for index in shown:
        print()
        for kind, name in KINDS.items():
            print(f"{name:>10}  {texts.get(f'{kind}-{index}', '')}")
    if trees.exists():
        rows = dict(row.split("\t") for row in trees.read_text(encoding="utf-8").split("\n") if row)
        print("\nThe tree of the last output:\n")
        Tree.fromstring(rows[str(shown[-1])]).pretty_print(unicodelines=True)
    for line in lines:
        if line.startswith("Generate "):
            print(f"\nOn {title}: {line.partition(': ')[2]}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
