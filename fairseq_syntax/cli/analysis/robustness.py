"""Score models as more and more source nouns become the unknown token."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import fairseq_syntax
from fairseq_syntax.analysis.report.outputs import Outputs
from fairseq_syntax.cli import arguments
from fairseq_syntax.cli.arguments import positive
from fairseq_syntax.cli.scoring.arguments import choose_metrics
from fairseq_syntax.device import choose_device
from fairseq_syntax.errors import InputError
from fairseq_syntax.metrics.scorer import Scorer
from fairseq_syntax.metrics.text_form import find_fault

_METRICS = ("bleu", "chrf", "ribes")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs="+", type=Path, metavar="MODEL", help="folders from fairseq-syntax export")
    add("--source", type=Path, required=True, metavar="CONLLU", help="the parsed test set")
    add("--ref", type=Path, action="append", required=True, help="references; may be repeated")
    add("--nouns", type=positive, default=3, metavar="N", help="most unknown nouns (default: 3)")
    add("--upos", default="NOUN", metavar="TAG,TAG", help="what counts as a noun (default: NOUN)")
    add("--seed", type=int, default=1, metavar="N", help="picks the nouns (default: 1)")
    add("--limit", type=positive, metavar="N", help="use the first N sentences with enough nouns")
    add("--metrics", default=",".join(_METRICS), metavar="NAME,NAME", help="default: %(default)s")
    add("--lowercase", action="store_true", help="ignore case, as for a lower-cased model")
    add("--samples", type=positive, default=3, metavar="N", help="sentences to show (default: 3)")
    arguments.add_search(parser)
    arguments.add_outputs(parser, "results.json, the plot and all translations")


def run(args: argparse.Namespace) -> None:
    arguments.keep_fairseq_quiet()
    outputs = Outputs(args, "robustness", args.ref)
    fairseq_syntax.register()
    models, language = _named(args.models), _target_language(args.models)

    from fairseq_syntax.analysis.robustness.trial import Trial

    tags = [tag.strip().upper() for tag in args.upos.split(",")]
    trial = Trial.read(args.source, args.ref, args.nouns, tags, args.seed, args.limit)
    scorer = Scorer(trial.references, language, lowercase=args.lowercase)
    metrics = {name: scorer.metric(name) for name in choose_metrics(args, _METRICS)}
    device = choose_device(args.cpu)
    options = arguments.search_options(args)
    translations = {
        name: trial.translate(fairseq_syntax.load(folder).to(device), **options)
        for name, folder in models.items()
    }
    for name, (unspoilt, *_) in translations.items():
        if fault := find_fault(unspoilt, trial.references, args.lowercase):
            raise InputError(f"the output of {name} {fault}")
    results = trial.score(translations, metrics, args.samples)
    files = {f"reference{n}.txt": lines for n, lines in enumerate(trial.references, 1)}
    for name, levels in translations.items():
        files |= {f"{quote(name, safe='')}.{k}.txt": lines for k, lines in enumerate(levels)}
    texts = {name: "".join(f"{line}\n" for line in lines) for name, lines in files.items()}
    outputs.publish(results, results.table(), lambda: {"robustness": results.figure()}, texts)


def _named(folders: Sequence[Path]) -> dict[str, Path]:
    """A system is named after its folder, or by the whole path where two names are alike."""
    for names in ([f.absolute().name for f in folders], [*map(str, folders)]):
        if len(set(names)) == len(folders):
            return dict(zip(names, folders))
    raise InputError("a model is named twice")


def _target_language(folders: Sequence[Path]) -> str:
    """Every folder is looked at before the first is decoded, which may take long."""
    from fairseq_syntax.data.folder import Metadata

    pairs = {}
    for folder in folders:
        if not (metadata := Metadata.load(folder)):
            raise InputError(f"{folder} is not a model folder: fairseq-syntax export makes one")
        pairs[metadata.source_lang, metadata.target_lang] = folder
    if len(pairs) > 1:
        listed = ", ".join(f"{folder} is {'-'.join(pair)}" for pair, folder in pairs.items())
        raise InputError(f"the models differ in their languages: {listed}")
    return next(iter(pairs))[1]
