"""Finds and checks an experiment's files, and decides which parses to make, and with what."""

import os
from argparse import Namespace
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.parsers.loading import BACK_ENDS
from fairseq_syntax.parsers.parse_file import KINDS
from fairseq_syntax.parsers.settings import ParserSettings, locate_model, parser_of
from fairseq_syntax.preprocessing.corpus import Corpus, find_file
from fairseq_syntax.preprocessing.settings import PreprocessSettings
from fairseq_syntax.syntax.conllu import read_graphs

ENDINGS = {"constituents": "tree", "dependencies": "conllu"}


class Inputs:
    """A file goes by its name in the experiment's folder, such as test1.de or train.en.tree."""

    def __init__(self, args: Namespace, baseline: str) -> None:
        source, target = args.source_lang, args.target_lang
        prefixes = args.trainpref, args.validpref, args.testpref
        text = PreprocessSettings(source, target, args.output, *prefixes)
        self.prefixes = text.prefixes
        self.given: dict[str, Path] = {}
        self.to_parse: dict[str, tuple[str, ParserSettings]] = {}  # With the kind of parse.
        self.kinds: dict[str, str] = {}  # By language.
        self.sizes: dict[str, int] = {}  # By split.
        for language in (source, target):
            self.given |= self._find(language, [*self.prefixes], required=True)

        learnt = ["train", "valid"]
        if baseline == "bert_transformer":
            self._add_parses(args, "source", [*self.prefixes], ["dependencies"])
        else:
            kinds = ["dependencies"] if args.target_dependencies else [*ENDINGS]
            self._add_parses(args, "target", learnt, kinds)
        has_source_parses = args.source_parser or self._find(f"{source}.conllu", ["train"])
        if baseline == "transformer" and has_source_parses:
            self._add_parses(args, "source", learnt, ["dependencies"])

        for split, prefix in self.prefixes.items():  # Parses are counted against their lines.
            is_headed = f"{split}.{target}.conllu" in self.given
            has_trees = is_headed or f"{split}.{target}.tree" in self.given
            has_graphs = f"{split}.{source}.conllu" in self.given
            parsed = replace(text, target_trees=has_trees, target_dependencies=is_headed)
            parsed = replace(parsed, source_graphs=has_graphs)
            self.sizes[split] = Corpus.find(prefix, parsed, is_test=False).size

    def _find(self, ending: str, splits: list[str], required: bool = False) -> dict[str, Path]:
        return {
            f"{split}.{ending}": path
            for split in splits
            if (path := find_file(f"{self.prefixes[split]}.{ending}", required))
        }

    def _add_parses(self, args: Namespace, side: str, splits: list[str], kinds: list[str]) -> None:
        """Take the first of the `kinds` that lies beside the text, or else that the parser has."""
        language, name = getattr(args, f"{side}_lang"), getattr(args, f"{side}_parser")
        kinds = [x for x in kinds if self._find(f"{language}.{ENDINGS[x]}", splits)][:1] or kinds
        kind, ending = kinds[0], f"{language}.{ENDINGS[kinds[0]]}"
        self.given |= (given := self._find(ending, splits))
        if missing := [split for split in splits if f"{split}.{ending}" not in given]:
            parser = _parser_named(name, language) if name else None
            advice = f"to make it, give --{side}-parser"
            if example := next(iter(given.values()), None):
                parser = _parser_like(example, parser)
                advice += f" the parser that made {example}, since all splits must be parsed alike"
            if not parser:
                raise InputError(f"there is no {self.prefixes[missing[0]]}.{ending}; {advice}")
            kind = _first_kind(parser, kinds)
            self.to_parse |= {f"{split}.{language}": (kind, parser) for split in missing}
        self.kinds[language] = kind


def _parser_named(name: str, language: str) -> ParserSettings:
    """From LIBRARY, LIBRARY:MODEL, a folder that `export` made, or a pipeline of spaCy's."""
    library, _, model = name.partition(":")
    if library in BACK_ENDS:
        return ParserSettings(library, language, model or None)
    return ParserSettings(parser_of(name) or "spacy", language, name)


def _parser_like(parses: Path, named: ParserSettings | None) -> ParserSettings | None:
    """The parser that made a file, or None if another is `named`. Only our CoNLL-U says which."""
    first = next(iter(read_graphs(parses)), None) if ".conllu" in parses.suffixes else None
    try:
        used = ParserSettings.from_json(locate_model(first and first.parser, parses) or "")
    except InputError:
        return named
    if not named or (named.parser == used.parser and not named.model):
        return used
    is_same = len({(x.parser, os.path.basename(x.model or "")) for x in (named, used)}) == 1
    return replace(used, model=named.model) if is_same else None


def _first_kind(parser: ParserSettings, kinds: list[str]) -> str:
    """Load the parser, so that a wrong one is refused now."""
    for kind in kinds[:-1]:
        with suppress(InputError):
            KINDS[kind][0](parser, "cpu")
            return kind
    KINDS[kinds[-1]][0](parser, "cpu")
    return kinds[-1]
