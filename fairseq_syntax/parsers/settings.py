"""Which parser to use. Parsed files carry this, so that new text can be parsed the same way."""

import functools
import json
import os
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.io import typed_json
from fairseq_syntax.text.languages import language_code

OUR_PARSER = "fairseq-syntax"  # A model folder that `export` made.

_TRADITIONAL = re.compile(r"[-_]hant|^[a-z]+[-_](tw|hk|mo)$", re.IGNORECASE)


def parser_of(model: str | None) -> str | None:
    """The parser that goes without saying, if the model is a folder of ours."""
    is_ours = model and os.path.isfile(os.path.join(os.path.expanduser(model), "syntax.json"))
    return OUR_PARSER if is_ours else None


@dataclass(frozen=True)
class ParserSettings:
    """`model` is a name that the parser knows, a folder, or None for the language's default.

    `lang` gets one spelling for all the parsers: zh for zh-CN or zho, and zh-hant for zh_TW.
    """

    parser: str
    lang: str
    model: str | None = None
    pretokenized: bool = False

    def __post_init__(self) -> None:
        language = language_code(self.lang)
        is_traditional = language == "zh" and _TRADITIONAL.search(self.lang)
        object.__setattr__(self, "lang", "zh-hant" if is_traditional else language)
        if self.model and os.path.isdir(folder := os.path.expanduser(self.model)):
            object.__setattr__(self, "model", os.path.abspath(folder))

    @property
    def folder(self) -> str | None:
        """The model's folder, or None if the model goes by a name."""
        if not self.model or not os.path.dirname(self.model):
            return None
        if not os.path.isdir(self.model):
            raise InputError(
                f"there is no such folder as {self.model}; give the parser's as --parser-model"
            )
        return self.model

    def to_json(self) -> str:
        """One line of JSON."""
        return json.dumps(asdict(self))

    def stamp(self, file: Path) -> str:
        """`to_json`, for a file of parses that may be shared, and so holds no private path.

        A model's folder is given from the file's own, or by its name if they are far apart.
        """
        if not (self.model and os.path.isabs(self.model)):
            return self.to_json()
        model, file = Path(self.model).resolve(), file.resolve()
        shared = (x for x in file.parents[:-1] if x not in Path.home().resolve().parents)
        is_near = any(map(model.is_relative_to, shared))
        name = f"./{os.path.relpath(model, file.parent)}" if is_near else f".../{model.name}"
        return json.dumps(asdict(self) | {"model": name})

    @classmethod
    def from_json(cls, text: str) -> "ParserSettings":
        with suppress(ValueError):
            return typed_json.from_json(cls, text)
        raise InputError(f"expected the parser settings of fairseq-syntax, found {text[:200]!r}")


@functools.lru_cache
def locate_model(stamp: str | None, file: Path) -> str | None:
    """The inverse of `ParserSettings.stamp`. Another tool's comment stays as it is."""
    with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
        if (fields := json.loads(stamp or ""))["model"].startswith("./"):
            model = os.path.normpath(file.resolve().parent / fields["model"])
            return json.dumps(fields | {"model": model})
    return stamp


def choose_parser(
    saved: ParserSettings | None, parser: str | None, model: str | None, lang: str
) -> ParserSettings | None:
    """The user's `parser` and `model` take the place of those that were saved."""
    parser = parser or parser_of(model)
    if parser and (not saved or saved.parser != parser):
        saved = ParserSettings(parser, lang)
    return replace(saved, model=model) if saved and model else saved
