"""A model folder: one model with all that it needs, which works offline and anywhere."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import omegaconf
import torch
from fairseq import checkpoint_utils
from fairseq.dataclass.utils import omegaconf_no_object_check
from omegaconf import OmegaConf

from fairseq_syntax.compat.checkpoints.loading import read_checkpoint
from fairseq_syntax.data.annotations.wordpieces import Wordpieces
from fairseq_syntax.data.codecs.dictionaries import load_dictionary
from fairseq_syntax.data.codecs.pipeline_files import fingerprint
from fairseq_syntax.data.folder import WEIGHTS, DataFolder, Metadata
from fairseq_syntax.data.integrity import fingerprint_files
from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.errors import InputError
from fairseq_syntax.hub.export.averaging import average_checkpoints
from fairseq_syntax.hub.export.plain import plain_model, plain_settings
from fairseq_syntax.hub.export.privacy import clear_sentencepiece, without_paths
from fairseq_syntax.hub.translator import Translator
from fairseq_syntax.io.staging import publish, recover, staging_folder
from fairseq_syntax.models.pretrained.origin import check_loss, check_origin, task_of
from fairseq_syntax.parsers import ParserSettings
from fairseq_syntax.tasks.constituency_parsing import ConstituencyParsingTask
from fairseq_syntax.tasks.syntax_translation import SyntaxTranslationTask
from fairseq_syntax.text.languages import moses_language

_PARSER = "parser"
# fairseq's from_pretrained looks for these names, and then cuts raw text for any model class.
_STOCK_SENTENCEPIECE, _STOCK_CODES = "sentencepiece.bpe.model", "bpecodes"
_INTERPOLATION = re.compile(r"(\\*)\$\{")  # What omegaconf would expand in a folder's name.
_FOR_INFERENCE = {
    "eval_bleu": False,
    "bert_cache": None,
    "transformer_cache": None,
    "tree_output": None,
}
# A stock model's settings are a Namespace. omegaconf 2.0 has no flag for such objects.
_ALLOW_OBJECTS: dict[str, Any] = (
    {} if omegaconf.__version__.startswith("2.0.") else {"flags": {"allow_objects": True}}
)


def export_model(
    checkpoint: Path,
    data: Path,
    destination: Path,
    parser: str | None,
    parser_model: str | None,
    average_with: Sequence[Path] = (),
    plain: bool = False,
) -> None:
    """Write the folder, whole or not at all. The parser, if named, replaces the data's.

    Args:
        plain: keep only the stock Transformer, which fairseq can load without this package.
    """
    recover(destination)
    if destination.exists() and any(destination.iterdir()):
        raise InputError(f"{destination} is not empty; choose another folder or remove it")
    metadata = Metadata.load(data)
    if not metadata:
        raise InputError(f"{data} was not made by fairseq-syntax preprocess")
    state = average_checkpoints([checkpoint, *average_with])
    given = DataFolder(data, metadata.source_lang, metadata.target_lang)
    words = (load_dictionary(given.dictionary(side)) for side in (given.source, given.target))
    is_compared = check_origin(state, checkpoint, Vocabularies.load(given, metadata, *words))
    state = _without_training(state, checkpoint)
    state = plain_model(state, checkpoint) if plain else state
    # Loading it shows that the checkpoint and the data belong together.
    translator = _load(checkpoint, data, state, parser, parser_model)
    task, vocabularies = translator.task, translator.task.vocabularies
    if not is_compared:
        check_loss(task.models[0], checkpoint, vocabularies)
    if pieces := vocabularies.wordpieces:
        vocabularies = replace(vocabularies, wordpieces=Wordpieces(pieces.bert.without_folder()))
    if not task.makes_trees:
        vocabularies = replace(vocabularies, trees=None)
    if not task.raw_input.needs_graphs:
        vocabularies = replace(vocabularies, wordpieces=None, dependencies=None)
    with staging_folder(destination) as staged:
        folder = replace(vocabularies.folder, path=staged)
        vocabularies = replace(vocabularies, folder=folder)
        vocabularies.save(dictionaries=True)
        for path in staged.glob("sentencepiece.*.model"):
            clear_sentencepiece(path)
            if metadata.pipeline:
                metadata.pipeline["files"][path.name] = fingerprint(path)
        if isinstance(task, ConstituencyParsingTask) and (tokeniser := task.learn_tokeniser()):
            folder.tokeniser().write_bytes(tokeniser.to_json().encode())
        state["cfg"] |= _stock_encoders(folder, metadata.pipeline or {})
        state["cfg"] = plain_settings(state["cfg"], folder) if plain else state["cfg"]
        state["task_state"] = task.state_dict()
        with (folder.path / WEIGHTS).open("wb") as file:
            torch.save(state, file)
        settings = task.raw_input.settings if vocabularies.graphs else None
        if isinstance(task, SyntaxTranslationTask) and not settings:
            settings = task.example_parser.settings
        bundled = _bundle(settings, folder.path) if settings else None
        symbols = vocabularies.fingerprints(trees=True, graphs=True)
        replace(
            metadata,
            parser=bundled,
            fingerprints=symbols | fingerprint_files(folder.path, is_model=True),
            files=sorted(path.name for path in folder.path.iterdir()),
        ).save(folder.path)
        publish(staged, destination)


def load_model(folder: Path, parser: str | None, parser_model: str | None) -> Translator:
    if not Metadata.load(folder) or not (folder / WEIGHTS).is_file():
        raise InputError(f"{folder} is not a model folder: fairseq-syntax export makes one")
    state = _without_training(read_checkpoint(folder / WEIGHTS), folder / WEIGHTS)
    return _load(folder / WEIGHTS, folder, state, parser, parser_model)


def _without_training(state: dict[str, Any], path: Path) -> dict[str, Any]:
    """The weights and settings, under our task, with no optimiser state and no paths."""
    cfg = without_paths(OmegaConf.to_container(state["cfg"], resolve=True))
    name, task = task_of(state, path), cfg["task"]
    task["_name"] = "syntax_translation" if name == "translation" else name
    if "free_decoding" in task:
        task["free_decoding"] = False  # An exported parser's trees always fit their input.
    task |= {"data": "."} | _FOR_INFERENCE
    cfg["common"]["user_dir"] = None
    return {
        "cfg": cfg,
        "model": state["model"],
        "task_state": state.get("task_state", {}),
        # fairseq's loader insists on these two.
        "optimizer_history": state["optimizer_history"],
        "extra_state": {"train_iterator": state["extra_state"]["train_iterator"]},
    }


def _load(
    path: Path, data: Path, state: dict[str, Any], parser: str | None, parser_model: str | None
) -> Translator:
    choices = {"data": str(data), "parser": parser, "parser_model": parser_model}
    choices = {key: text and _INTERPOLATION.sub(r"\1\1\\${", text) for key, text in choices.items()}
    cfg = state["cfg"] | {"task": state["cfg"]["task"] | choices}
    with omegaconf_no_object_check():
        state = state | {"cfg": OmegaConf.create(cfg, **_ALLOW_OBJECTS)}
    models, _, task = checkpoint_utils.load_model_ensemble_and_task([str(path)], state=state)
    return Translator(task, models)


def _stock_encoders(folder: DataFolder, pipeline: dict[str, Any]) -> dict[str, Any]:
    """The settings of fairseq's own hub interface. Copies the file that they name.

    It has no step for casing. So it is given a tokeniser only if it can then take raw text.
    """
    cfg: dict[str, Any] = {"tokenizer": None}
    is_recased = pipeline.get("lowercase") or folder.truecase(folder.source).exists()
    if (model := folder.sentencepiece(folder.source)).exists():
        shutil.copy(model, folder.path / _STOCK_SENTENCEPIECE)
        cfg["bpe"] = {"_name": "sentencepiece", "sentencepiece_model": _STOCK_SENTENCEPIECE}
    elif (codes := folder.bpe_codes(folder.source)).exists():
        shutil.copy(codes, folder.path / _STOCK_CODES)
        cfg["bpe"] = {"_name": "subword_nmt", "bpe_codes": _STOCK_CODES}
        cfg["bpe"]["bpe_separator"] = pipeline["bpe_separator"]
    if pipeline.get("tokenizer") and pipeline.get("takes_raw_text", True) and not is_recased:
        cfg["tokenizer"] = {key: value for key, value in pipeline.items() if "moses" in key}
        cfg["tokenizer"] |= {"_name": "moses", "source_lang": moses_language(folder.source)}
        cfg["tokenizer"]["target_lang"] = moses_language(folder.target)
    return cfg


def _bundle(settings: ParserSettings, folder: Path) -> dict[str, Any]:
    """The parser's settings. A model of the user's own is copied into the folder."""
    if not settings.folder:
        return vars(settings)
    # copytree would go on past a failed copy, and bury its cause in a list.
    files: list[tuple[str, str]] = []
    shutil.copytree(
        settings.folder, folder / _PARSER, copy_function=lambda old, new: files.append((old, new))
    )
    for original, copy in files:
        shutil.copyfile(original, copy)
    return vars(settings) | {"model": f"./{_PARSER}"}
