"""Time our models and stock fairseq's side by side, in sentences a second.

WORK is a folder of `fairseq-syntax experiment`, and CORPUS is then WORK/text. WORK may also hold a
data folder and MODEL/checkpoint_last.pt for each model. Each has a process of its own, with
the same threads and environment. Both sides of a row get the same batches: those that fairseq makes
for the peer, picked at even steps from its shortest to its longest. After start-up and a warm-up on
the longest batch, the processes take turns at a pass over all of them. A ratio is the median over
the repeats, with their least and greatest. Peak memory is the whole process's, loading included.

Training is Trainer.train_step, from the checkpoint's weights and settings with a new optimiser.
Decoding is task.inference_step, and BLEU is for the sentences timed. Both include collation.
`then_parse` is the Transformer and then `parse`, with a parser that was exported to WORK/parser.
Preprocessing reuses WORK's SentencePiece models on both sides. Nothing in WORK is changed.
"""

import argparse
import shlex
import sys
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarking import report
from benchmarking.rows import MODELS, ROWS, Row, Settings
from benchmarking.turns import measure

from fairseq_syntax.cli.arguments import positive
from fairseq_syntax.errors import InputError, hide_input_error_tracebacks


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="rows:\n" + "\n".join(f"  {row.name}" for row in ROWS),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("work", type=Path, metavar="WORK", help="the data folder and the checkpoints")
    add("corpus", type=Path, metavar="CORPUS", help="the raw text and trees")
    add("--rows", nargs="+", default=["*"], metavar="ROW", help="names, or patterns as 'train:*'")
    add("--json", type=Path, metavar="FILE", help="also write the results as JSON")
    add("--device", choices=("cpu", "cuda"), default=Settings.device, help="default: cpu")
    add("--fp16", action="store_true", help="half precision; needs --device cuda")
    add("--flush-denormals", action="store_true", help="for every model; fairseq itself does not")
    for flag, meaning in {
        "threads": "torch's threads, and preprocessing's workers",
        "repeats": "timed passes",
        "batch-size": "sentences in a batch",
        "train-batches": "batches in a pass of training",
        "decode-batches": "batches in a pass of decoding",
        "pairs": "training pairs in a pass of preprocessing",
    }.items():
        default = getattr(Settings, flag.replace("-", "_"))
        add(f"--{flag}", type=positive, default=default, metavar="N", help=f"{meaning} ({default})")
    add("--test-name", default=Settings.test_name, help="CORPUS's test set (%(default)s)")
    add("--data-name", default=Settings.data_name, help="WORK's data folder (%(default)s)")
    add(
        "--decoding",
        type=model_flags,
        action="append",
        default=[],
        metavar="MODEL=FLAGS",
        help="more flags of fairseq-generate, as 'transformer=--lenpen 1.5'; the row sets --beam",
    )
    return parser


def model_flags(text: str) -> tuple[str, list[str]]:
    model, _, flags = text.partition("=")
    if model not in MODELS:
        raise argparse.ArgumentTypeError(f"{model!r} is none of {', '.join(MODELS)}")
    return model, shlex.split(flags)


def choose_rows(patterns: list[str], settings: Settings) -> tuple[list[Row], dict[str, str]]:
    """The rows that can run, and why each other one cannot."""
    for pattern in patterns:
        if not any(fnmatchcase(row.name, pattern) for row in ROWS):
            raise InputError(f"no row matches {pattern!r}; --help lists them")
    rows, skipped = [], {}
    for row in ROWS:
        if not any(fnmatchcase(row.name, pattern) for pattern in patterns):
            continue
        if missing := [path for path in row.inputs(settings) if not path.exists()]:
            skipped[row.name] = f"{missing[0]} is missing"
            print(f"skipping {row.name}: {skipped[row.name]}", file=sys.stderr)
        else:
            rows.append(row)
    if not rows:
        raise InputError("no row can run; fairseq-syntax experiment makes the data and models")
    return rows, skipped


def main() -> None:
    hide_input_error_tracebacks()
    flags = vars(build_parser().parse_args())
    patterns, json_path = flags.pop("rows"), flags.pop("json")
    decoding: dict[str, list[str]] = {}
    for model, more in flags.pop("decoding"):
        decoding.setdefault(model, []).extend(more)
    settings = Settings(**flags, decoding=decoding)
    if settings.fp16 and settings.device != "cuda":
        raise InputError("--fp16 needs --device cuda")
    if json_path and (json_path.is_dir() or not json_path.parent.is_dir()):
        raise InputError(f"--json: {json_path} is not a file in an existing folder")
    rows, skipped = choose_rows(patterns, settings)
    results = []
    for row, ours, peer in measure(rows, settings):
        results.append(report.compare(row, ours, peer))
        if json_path:  # After each row, so that a stopped run leaves what it has measured.
            json_path.write_text(report.as_json(results, skipped, settings), encoding="utf-8")
    print(report.as_table(results))


if __name__ == "__main__":
    main()
