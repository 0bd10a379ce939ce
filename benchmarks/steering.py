"""Measure how well an exported tree model can be steered, on a split that has English trees.

"Fronted" asks for (S (PP) , (NP) (VP) .) where the reference is a plain clause whose verb phrase
ends with a PP. A shape is the phrases of a tree's top two levels. It is judged by what PARSER makes
of the text, never by the tree that the search was forced to write. Without a PARSER, the figures
about shapes are left out.
"""

import argparse
import json
from collections import Counter
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from statistics import mean

from sacrebleu import corpus_bleu
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

import fairseq_syntax
from fairseq_syntax import Tree
from fairseq_syntax.cli.arguments import keep_fairseq_quiet
from fairseq_syntax.io.lines import read_lines
from fairseq_syntax.parsers.loading import load_tree_parser
from fairseq_syntax.parsers.settings import OUR_PARSER, ParserSettings
from fairseq_syntax.syntax.template import cut, fits, parse_template, top_phrases

FRONTED = "(S (PP) , (NP) (VP) .)"
SEARCH = {"beam": 5, "max_len_a": 1.5, "max_len_b": 10, "split_sentences": False}
PARTS = ("free", "fronted", "given", "lists")
_tokenise = Tokenizer13a()


def ends_with_a_pp(tree: Tree) -> bool:
    """Whether it is a plain clause, and its innermost last VP ends with a PP."""
    if [node.label for node in cut(tree.nodes, 2)] != ["S", "NP", "VP", "."]:
        return False
    edge = {node.depth: node.label for node in tree.nodes[:-1]}
    return next(edge[depth] for depth in count(2) if edge[depth] != "VP") == "PP"


def quality(texts: Sequence[str], references: Sequence[str]) -> dict[str, float]:
    bleu = corpus_bleu(texts, [references])
    ours, theirs = ([_tokenise(x.lower()).split() for x in side] for side in (texts, references))
    shared = sum((Counter(a) & Counter(b)).total() for a, b in zip(ours, theirs))
    trigrams = ([*zip(words, words[1:], words[2:])] for words in ours)
    return {
        "bleu": bleu.score,
        "length_ratio": bleu.sys_len / bleu.ref_len,
        "unigram_f1": 200 * shared / sum(map(len, [*ours, *theirs])),
        "repeated_trigram": 100 * mean(len({*grams}) < len(grams) for grams in trigrams),
    }


class Benchmark:
    """Each of PARTS is a method that gives its figures."""

    def __init__(self, model: Path, prefix: Path, parser: Path | None, every: int) -> None:
        self.model = fairseq_syntax.load(model)
        self.parser = parser and load_tree_parser(ParserSettings(OUR_PARSER, "en", str(parser)))
        language = self.model.task.cfg.source_lang
        self.sources, self.references = (
            [*read_lines(Path(f"{prefix}.{end}"))] for end in (language, "en")
        )
        self.trees, self.every = [*fairseq_syntax.read_trees(f"{prefix}.en.tree")], every

    def translate(self, sources: Sequence[str], **steering: object) -> list[str]:
        return [result.text for result in self.model.translate(sources, **SEARCH, **steering)]

    def reparse(self, texts: Sequence[str]) -> list[Tree]:
        return [fairseq_syntax.parse_tree(str(tree)) for tree, _ in self.parser.parse(texts)]

    def free(self) -> dict:
        return quality(self.translate(self.sources), self.references)

    def fronted(self) -> dict:
        chosen = [index for index, tree in enumerate(self.trees) if ends_with_a_pp(tree)]
        sources, references = ([x[i] for i in chosen] for x in (self.sources, self.references))
        template = parse_template(FRONTED, ("S", "PP", "NP", "VP"), ())
        figures = {"sentences": len(chosen), "free": quality(self.translate(sources), references)}
        for name, masks_only in (("masks_only", True), ("default", False)):
            texts = self.translate(sources, template=FRONTED, no_template_edits=masks_only)
            figures[name] = quality(texts, references)
            if self.parser:
                share = 100 * mean(fits(tree, template) for tree in self.reparse(texts))
                figures[name]["fits_on_reparsing"] = share
        return figures

    def given(self) -> dict:
        """With the top two levels of each reference's tree."""
        texts = self.translate(self.sources, template=self.trees, template_depth=2)
        if not self.parser:
            return quality(texts, self.references)

        def agreement(texts: Sequence[str]) -> float:
            pairs = zip(self.reparse(texts), self.trees)
            return 100 * mean(top_phrases(ours) == top_phrases(theirs) for ours, theirs in pairs)

        shares = {"same_shape": agreement(texts), "on_references": agreement(self.references)}
        return quality(texts, self.references) | shares

    def lists(self) -> dict:
        """Five-best lists, for every so many sentences."""
        sources, figures = self.sources[:: self.every], {}
        for name, flags in (("sentences", {}), ("shapes", {"distinct_shapes": True})):
            lists = self.model.nbest(sources, 5, **SEARCH, **flags)
            figures[f"distinct_{name}"] = {
                "listed": mean(map(len, lists)),
                "first": quality([x[0].text for x in lists], self.references[:: self.every]),
                "last": quality([x[-1].text for x in lists], self.references[:: self.every]),
            }
            if self.parser:
                reparsed = iter(self.reparse([result.text for found in lists for result in found]))
                shapes = ({top_phrases(next(reparsed)) for _ in found} for found in lists)
                figures[f"distinct_{name}"]["shapes"] = mean(map(len, shapes))
        return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a folder from fairseq-syntax export")
    add("prefix", type=Path, metavar="PREFIX", help="of the sources, PREFIX.en and PREFIX.en.tree")
    add("parser", type=Path, nargs="?", metavar="PARSER", help="an exported constituency parser")
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    add("--every", type=int, default=5, metavar="N", help="for the lists (default: 5)")
    args = parser.parse_args()
    keep_fairseq_quiet()
    benchmark = Benchmark(args.model, args.prefix, args.parser, args.every)
    for part in args.parts:
        print(json.dumps({part: getattr(benchmark, part)()}), flush=True)


if __name__ == "__main__":
    main()
