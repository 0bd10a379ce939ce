"""Finds and checks an experiment's text, and decides which parses to make, and with what."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from fairseq_syntax.data.settings import PreprocessSettings
from fairseq_syntax.errors import InputError
from fairseq_syntax.experiment.settings import Settings
from fairseq_syntax.parsers.loading import BACK_ENDS
from fairseq_syntax.parsers.parse_file import KINDS
from fairseq_syntax.parsers.settings import ParserSettings, locate_model, parser_of
from fairseq_syntax.preprocessing.corpus import Corpus
from fairseq_syntax.syntax.conllu import read_graphs

ENDINGS = {"constituents": "tree", "dependencies": "conllu"}


@dataclass
class Inputs:
    """A file goes by its name in the experiment's folder, such as test1.de or train.en.tree."""

    splits: list[str]
    given: dict[str, Path] = field(default_factory=dict)
    to_parse: dict[str, tuple[str, ParserSettings]] = field(default_factory=dict)  # With a kind.
    kinds: dict[str, str] = field(default_factory=dict)  # Of the parses, by language.
    sizes: dict[str, int] = field(default_factory=dict)  # By split.

    def local_name(self, name: str) -> str:
        return f"{name}.gz" if name in self.given and self.given[name].suffix == ".gz" else name


def find_inputs(s: Settings) -> Inputs:
    for flag, prefix in (("--trainpref", s.trainpref), ("--validpref", s.validpref)):
        if "," in prefix:
            raise InputError(f"{flag} takes one prefix")
    if s.source_lang == s.target_lang:
        raise InputError(f"the source and target language are both {s.source_lang!r}")
    files = s.trainpref, s.validpref, s.testpref
    text = PreprocessSettings(s.source_lang, s.target_lang, s.output, *files)
    prefixes, inputs = text.prefixes, Inputs([*text.prefixes])
    for split, prefix in prefixes.items():
        for language in (s.source_lang, s.target_lang):
            if not (path := _find(f"{prefix}.{language}")):
                raise InputError(f"there is no file {prefix}.{language}")
            inputs.given[f"{split}.{language}"] = path

    learnt = {split: prefixes[split] for split in ("train", "valid")}
    if s.baseline == "bert_transformer":
        _add_parses(inputs, "source", s.source_lang, prefixes, ["dependencies"], s.source_parser)
    else:
        kinds = ["dependencies"] if s.target_dependencies else [*ENDINGS]
        _add_parses(inputs, "target", s.target_lang, learnt, kinds, s.target_parser)
        has_source = s.source_parser or _find(f"{s.trainpref}.{s.source_lang}.conllu")
        if s.baseline == "transformer" and has_source:
            _add_parses(inputs, "source", s.source_lang, learnt, ["dependencies"], s.source_parser)

    for split, prefix in prefixes.items():
        is_headed = f"{split}.{s.target_lang}.conllu" in inputs.given
        present = replace(
            text,
            source_graphs=f"{split}.{s.source_lang}.conllu" in inputs.given,
            target_trees=is_headed or f"{split}.{s.target_lang}.tree" in inputs.given,
            target_dependencies=is_headed,
        )
        inputs.sizes[split] = Corpus.find(prefix, present, is_test=False).size
    return inputs


def _add_parses(
    inputs: Inputs,
    side: str,
    language: str,
    prefixes: dict[str, str],
    kinds: list[str],
    name: str | None,
) -> None:
    """Take the first of the `kinds` that lies beside the text, or else that the parser gives."""
    for kind in kinds:
        found = {x: _find(f"{prefix}.{language}.{ENDINGS[kind]}") for x, prefix in prefixes.items()}
        if given := {split: path for split, path in found.items() if path}:
            kinds = [kind]
            break
    if missing := [split for split in prefixes if split not in given]:
        parser = _parser_named(name, language) if name else None
        problem = f"there is no {prefixes[missing[0]]}.{language}.{ENDINGS[kinds[0]]}"
        if given:
            parser = _parser_like(next(iter(given.values())), parser, problem, side)
        if not parser:
            raise InputError(f"{problem}; to make it, give --{side}-parser")
        kind = _first_kind(parser, kinds)
        inputs.to_parse |= {f"{split}.{language}": (kind, parser) for split in missing}
    inputs.kinds[language] = kind
    inputs.given |= {f"{x}.{language}.{ENDINGS[kind]}": path for x, path in given.items()}


def _parser_named(name: str, language: str) -> ParserSettings:
    """From a library, LIBRARY:MODEL, a folder that `export` made, or a pipeline of spaCy's."""
    library, _, model = name.partition(":")
    if library in BACK_ENDS:
        return ParserSettings(library, language, model or None)
    return ParserSettings(parser_of(name) or "spacy", language, name)


def _parser_like(
    parses: Path, named: ParserSettings | None, problem: str, side: str
) -> ParserSettings:
    """The parser that made a file. Where the file does not say, the user's word is taken."""
    used = None
    if ".conllu" in parses.suffixes and (first := next(iter(read_graphs(parses)), None)):
        with suppress(InputError):  # Another tool's comment.
            used = ParserSettings.from_json(locate_model(first.parser, parses) or "")
    if not used:
        if not named:
            raise InputError(f"{problem}; give the parser that made {parses} as --{side}-parser")
        return named
    if not named or (named.parser == used.parser and not named.model):
        return used
    if len({(x.parser, os.path.basename(x.model or "")) for x in (named, used)}) > 1:
        raise InputError(
            f"{problem}, and --{side}-parser is not the parser that made {parses}, which is "
            f"{used.parser}:{used.model or ''}; all the splits must be parsed alike"
        )
    return replace(used, model=named.model)


def _first_kind(parser: ParserSettings, kinds: list[str]) -> str:
    """Load the parser, so that a wrong one is refused now."""
    for kind in kinds[:-1]:
        with suppress(InputError):
            KINDS[kind][0](parser, "cpu")
            return kind
    KINDS[kinds[-1]][0](parser, "cpu")
    return kinds[-1]


def _find(name: str) -> Path | None:
    return next(filter(Path.is_file, (Path(name), Path(f"{name}.gz"))), None)
