"""Checks that a checkpoint was trained on data like a folder's. A stock one says little of that."""

from pathlib import Path
from typing import Any

import torch
from fairseq import utils
from fairseq.data import data_utils
from fairseq.models import BaseFairseqModel

from fairseq_syntax.data.codecs.dictionaries import load_dictionary
from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.vocabulary_check import check_fingerprints
from fairseq_syntax.text.languages import language_code

TASKS = ("translation", "syntax_translation", "constituency_parsing", "dependency_parsing")
_SAMPLE, _LONGEST = 64, 100  # So many pairs are scored, of at most so many tokens.
_NEAR_CHANCE = 0.9  # Of the loss of guessing each token by its frequency.


def task_of(state: dict[str, Any], path: str | Path) -> str:
    """Other tasks give a model other input, such as a token for the language."""
    if (name := getattr(state["cfg"]["task"], "_name", None)) not in TASKS:
        raise InputError(f"{path} was trained with --task {name}, not translation or one of ours")
    return str(name)


def check_origin(state: dict[str, Any], path: Path, vocabularies: Vocabularies) -> bool:
    """Refuse another task, other languages or other dictionaries.

    Returns:
        Whether its dictionaries were there to compare. If not, use `check_loss`.
    """
    is_stock, folder = task_of(state, path) == TASKS[0], vocabularies.folder
    task, ours = state["cfg"]["task"], [folder.source, folder.target]
    saved = (state.get("task_state") or {}).get("fingerprints", {})
    data = Path(utils.split_paths(str(task.data))[0])
    # A checkpoint names its languages only if they were given as flags.
    named = [name.removeprefix("dict.").removesuffix(".txt") for name in saved]
    named = named or [*filter(None, (task.get("source_lang"), task.get("target_lang")))]
    languages = named if len(named) == 2 else (is_stock and _direction(data)) or ours
    if [*map(language_code, languages)] != [*map(language_code, ours)]:
        raise InputError(
            f"{path} translates {' to '.join(languages)}, "
            f"but the data in {folder.path} is {' to '.join(ours)}"
        )
    if saved or not is_stock:
        present = vocabularies.fingerprints()
        check_fingerprints(dict(zip(present, saved.values())), present)
        return True
    is_sure = True
    for side, language in zip(("source", "target"), languages):
        beside, in_data = (place / f"dict.{language}.txt" for place in (path.parent, data))
        if not (theirs := beside if beside.is_file() else in_data).is_file():
            is_sure = False
        elif load_dictionary(theirs).symbols != getattr(vocabularies, side).dictionary.symbols:
            raise InputError(
                f"{path} was trained with {theirs}, which is not the {side} dictionary of "
                f"{folder.path}; preprocess with its files as --srcdict and --tgtdict"
            )
        elif theirs != beside and theirs.stat().st_mtime > path.stat().st_mtime:
            is_sure = False  # Another data-bin may have taken that place.
    return is_sure


def _direction(data: Path) -> list[str]:
    """The languages that fairseq finds in a data-bin, whatever annotations lie beside it."""
    names = (path.name.split(".") for path in data.glob("train.*-*.*.idx"))
    pairs = {parts[1] for parts in names if len(parts) == 4 and parts[1].count("-") == 1}
    return pairs.pop().split("-") if len(pairs) == 1 else []


@torch.no_grad()
def check_loss(model: BaseFairseqModel, path: Path, vocabularies: Vocabularies) -> None:
    """Refuse a Transformer, or another stock model, that only guesses at the folder's sentences."""
    folder, was_training = vocabularies.folder, model.training
    advice = f"put its own dict.{folder.source}.txt and dict.{folder.target}.txt beside it"
    sides = folder.source, folder.target
    splits = ([folder.find_text(x, side) for side in sides] for x in ("valid", "train", "test"))
    prefixes = next(filter(all, splits), [])
    texts = [
        data_utils.load_indexed_dataset(str(prefix), codec.dictionary)
        for prefix, codec in zip(prefixes, (vocabularies.source, vocabularies.target))
    ]
    longest = min(_LONGEST, *model.max_positions())
    pairs = (pair for pair in zip(*texts) if max(map(len, pair)) <= longest)
    losses, tokens = [], []
    model.eval()
    for _, (source, target) in zip(range(_SAMPLE), pairs):
        output = model(source[None], torch.tensor([len(source)]), target.roll(1)[None])
        losses.append(-model.get_normalized_probs(output, True)[0].gather(1, target[:, None]))
        tokens.append(target)
    model.train(was_training)
    if not tokens:
        raise InputError(f"nothing shows that {path} has the dictionaries of this data; {advice}")
    shares = torch.cat(tokens).bincount() / sum(map(len, tokens))
    if not torch.cat(losses).mean() < _NEAR_CHANCE * torch.special.entr(shares).sum():
        raise InputError(
            f"{path} predicts the sentences in {folder.path} hardly better than chance, so it "
            f"seems to have other dictionaries or languages. To have them compared, {advice}"
        )
