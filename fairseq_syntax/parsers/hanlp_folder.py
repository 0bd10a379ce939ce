"""Refuses a HanLP model folder that asks for anything but the classes of its parsers."""

import json
import sys
from pathlib import Path
from typing import Any

from fairseq_syntax.errors import InputError

_TASKS = """
    amr.GraphAbstractMeaningRepresentationParsing constituency.CRFConstituencyParsing
    dep.BiaffineDependencyParsing lem.TransformerLemmatization pos.TransformerTagging
    ner.biaffine_ner.BiaffineNamedEntityRecognition ner.tag_ner.TaggingNamedEntityRecognition
    sdp.BiaffineSemanticDependencyParsing srl.bio_srl.SpanBIOSemanticRoleLabeling
    srl.rank_srl.SpanRankingSemanticRoleLabeling tok.tag_tok.TaggingTokenization
    ud.UniversalDependenciesParsing
"""
_PARTS = """
    common.dataset.KMeansSamplerBuilder common.dataset.SortingSamplerBuilder
    common.transform.NormalizeCharacter common.transform.NormalizeToken
    common.transform.TransformList transform.prepend_space.PrependSpace
    common.vocab.Vocab common.vocab.VocabCounter common.vocab.VocabWithFrequency
    common.vocab.VocabWithNone components.mtl.multi_task_learning.MultiTaskLearning
    components.parsers.biaffine.biaffine_dep.BiaffineDependencyParser
    components.parsers.constituency.crf_constituency_parser.CRFConstituencyParser
    components.parsers.ud.ud_parser.UniversalDependenciesParser
    layers.embeddings.contextual_word_embedding.ContextualWordEmbedding
    layers.scalar_mix.ScalarMixWithDropoutBuilder
"""
_CLASSES = {
    *(f"hanlp.components.mtl.tasks.{name}" for name in _TASKS.split()),
    *(f"hanlp.{name}" for name in _PARTS.split()),
}
# The first runs a model's own code. For the second, HanLP unpickles a file of word vectors.
_UNSAFE = ("trust_remote_code", "pretrained_embed")


def check_folder(folder: Path) -> None:
    """HanLP imports and calls whatever is given as a `classpath`, or as a vocabulary's `type`."""
    for name in ("config.json", "meta.json"):
        if (folder / name).is_file():
            json.loads((folder / name).read_bytes(), object_hook=_check_settings)
    for path in filter(Path.is_file, folder.rglob("*vocabs.json")):  # Each task has its own.
        json.loads(path.read_bytes(), object_hook=_check_vocabulary)


def _check_vocabulary(entries: dict[str, Any]) -> dict[str, Any]:
    return _check_settings(entries, ("type",) if "idx_to_token" in entries else ())


def _check_settings(settings: dict[str, Any], more_keys: tuple[str, ...] = ()) -> dict[str, Any]:
    if key := next(filter(settings.get, _UNSAFE), None):
        raise InputError(f"it asks for {key}, which could run code")
    for key in ("classpath", "class_path", *more_keys):
        if isinstance(name := settings.get(key), str) and not _is_listed(name):
            raise InputError(f"it names {name}, which no parser needs and which could run code")
    return settings


def _is_listed(classpath: str) -> bool:
    """So is a user's own subclass of a listed class, once this program has imported it."""
    module, _, name = classpath.rpartition(".")
    own = None if module.startswith("hanlp") else getattr(sys.modules.get(module), name, None)
    bases = (f"{base.__module__}.{base.__name__}" for base in getattr(own, "__mro__", ()))
    return not _CLASSES.isdisjoint((classpath, *bases))
