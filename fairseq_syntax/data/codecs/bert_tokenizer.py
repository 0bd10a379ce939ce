"""BERT's tokenizer, applied to a parser's words. It travels with the data, as does its config."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from fairseq_syntax.bert_positions import usable_positions
from fairseq_syntax.errors import InputError


@dataclass(frozen=True)
class BertSpec:
    """What we need to know of a BERT besides its vocabulary."""

    name: str  # On the hub, or a folder.
    window: int  # The most pieces that it reads at once, with the two special ones.
    first: int  # [CLS]
    last: int  # [SEP]
    pad: int
    unknown: int
    reserved: list[int]  # Ids that text must never produce.


class BertTokenizer:
    """Cuts one word at a time, so pieces are aligned with words by index.

    Args:
        definition: the JSON of a `tokenizers.Tokenizer`.
        config: the JSON of the model's `transformers` config.
    """

    def __init__(self, spec: BertSpec, definition: str, config: str) -> None:
        from tokenizers import Tokenizer

        self.spec, self.definition, self.config = spec, definition, config
        self._tokenizer = Tokenizer.from_str(definition)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # A literal [SEP] is only text.
        self.word: Callable[[str], list[int]] = lru_cache(200_000)(self._word)

    def __reduce__(self) -> tuple[type, tuple[BertSpec, str, str]]:
        return BertTokenizer, (self.spec, self.definition, self.config)

    @cached_property
    def symbols(self) -> list[str]:
        """The pieces, in the order of their ids."""
        ids = self._tokenizer.get_vocab()
        return sorted(ids, key=ids.__getitem__)

    @classmethod
    def from_pretrained(cls, name: str) -> "BertTokenizer":
        from transformers import AutoConfig, AutoTokenizer

        try:
            config = AutoConfig.from_pretrained(name, trust_remote_code=False)
            # RoBERTa's kind marks the start of a word with its space.
            tokenizer = AutoTokenizer.from_pretrained(
                name, add_prefix_space=True, trust_remote_code=False
            )
        except (OSError, ValueError) as error:
            raise InputError(f"cannot load the BERT {name}: {error}") from None
        specials = [getattr(tokenizer, f"{kind}_token_id") for kind in ("cls", "sep", "pad", "unk")]
        if None in specials or not tokenizer.is_fast:
            raise InputError(f"the BERT {name} needs a fast tokenizer with CLS, SEP, PAD and UNK")
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise InputError(f"the BERT {name} has no tokenizer files")
        first, last, pad, unknown = specials
        window = min(tokenizer.model_max_length, usable_positions(config))
        place = str(Path(name).resolve()) if Path(name).is_dir() else name
        reserved = sorted(tokenizer.all_special_ids)
        spec = BertSpec(place, window, first, last, pad, unknown, reserved)
        return cls(spec, tokenizer.backend_tokenizer.to_str(), config.to_json_string())

    @classmethod
    def load(cls, paths: list[Path]) -> "BertTokenizer":
        """Read the three files that `save` wrote."""
        try:
            spec, definition, config = (path.read_text(encoding="utf-8") for path in paths)
            return cls(BertSpec(**json.loads(spec)), definition, config)
        except Exception as error:  # The tokenizers library has no narrower one.
            names = " or ".join(map(str, paths[:2]))
            raise InputError(f"{names} is missing or damaged ({error})") from None

    def without_folder(self) -> "BertTokenizer":
        """For sharing: a BERT that came from a folder keeps only that folder's own name."""
        path, config = Path(self.spec.name), json.loads(self.config)
        config.pop("_name_or_path", None)
        spec = replace(self.spec, name=path.name) if path.is_absolute() else self.spec
        return BertTokenizer(spec, self.definition, json.dumps(config, indent=2))

    def save(self, paths: list[Path]) -> None:
        texts = (json.dumps(asdict(self.spec), indent=2), self.definition, self.config)
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text.encode())

    def _word(self, word: str) -> list[int]:
        """At least one id, even for a word that the normaliser deletes."""
        ids = self._tokenizer.encode([word], is_pretokenized=True, add_special_tokens=False).ids
        unknown = self.spec.unknown
        return [unknown if i in self.spec.reserved else i for i in ids] or [unknown]
