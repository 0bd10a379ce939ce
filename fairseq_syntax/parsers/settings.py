"""Which parser to use. Parsed files carry this, so that new text can be parsed the same way."""

import json
import os
import re
from dataclasses import asdict, dataclass, replace
from typing import Any

from fairseq_syntax.errors import InputError
from fairseq_syntax.syntax.scripts import language_code

OUR_PARSER = "fairseq-syntax"  # A model folder that `export` made.

_TRADITIONAL = re.compile(r"[-_]hant|^[a-z]+[-_](tw|hk|mo)$", re.IGNORECASE)
_TYPES: dict[str, Any] = {"parser": str, "lang": str, "model": str | None, "pretokenized": bool}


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
            raise InputError("there is no such folder")
        return self.model

    def to_json(self) -> str:
        """One line of JSON."""
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "ParserSettings":
        try:
            fields = json.loads(text)
            if all(isinstance(value, _TYPES[key]) for key, value in fields.items()):
                return cls(**fields)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            pass
        raise InputError(f"expected the parser settings of fairseq-syntax, found {text[:200]!r}")


def choose_parser(
    saved: ParserSettings | None, parser: str | None, model: str | None, lang: str
) -> ParserSettings | None:
    """The user's `parser` and `model` take the place of those that were saved."""
    parser = parser or parser_of(model)
    if parser and (not saved or saved.parser != parser):
        saved = ParserSettings(parser, lang)
    return replace(saved, model=model) if saved and model else saved
