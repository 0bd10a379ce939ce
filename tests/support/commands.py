"""Runs fairseq's commands and ours: in this process for speed, or as a user would."""

import contextlib
import importlib
import io
import shlex
import subprocess
import sys
from pathlib import Path
from unittest import mock

from fairseq import metrics, options, tasks
from fairseq.checkpoint_utils import save_checkpoint
from fairseq.dataclass.utils import convert_namespace_to_omegaconf

from fairseq_syntax import cli
from fairseq_syntax.compat.checkpoints.loading import read_checkpoint
from fairseq_syntax.syntax.brackets import parse_tree
from support import quick_hydra

REPOSITORY = Path(__file__).parents[2]
PLUGIN = ["--user-dir", Path(cli.__file__).parent.parent, "--task", "syntax_translation"]
TRAINING = "--optimizer adam --lr 5e-3 --batch-size 32 --num-workers 0 --no-epoch-checkpoints --cpu"
TRANSFORMER = "--arch transformer --max-update 1" + "".join(
    f" --{side}-{size}"
    for side in ("encoder", "decoder")
    for size in ("embed-dim 8", "ffn-embed-dim 8", "layers 1", "attention-heads 2")
)
TAGGER = "--arch syntax_transformer --criterion syntax_cross_entropy --tagger-hidden-size 32"
FROZEN = f"{TAGGER} --freeze-transformer --init-from-transformer"
TAGGER_TRAINING = (
    "--tagger-hidden-size 64 --tagger-dropout 0 --batch-size 16 --max-epoch 7 --lr 0.02 "
    "--lr-scheduler polynomial_decay --total-num-update 140 --validate-interval 7 --save-interval 7"
)
SGB_SIZES = "--decoder-embed-dim 32 --decoder-ffn-embed-dim 40"
DECODING = "--post-process sentencepiece --max-len-b 40 --num-workers 0 --cpu"

quick_hydra.install()


def words(*parts):
    """Strings are split as a shell would; paths stay whole."""
    return [w for part in parts for w in (shlex.split(part) if type(part) is str else [str(part)])]


def run(command, *args):
    """Call a command's real entry point, and return what it printed."""
    out = io.StringIO()
    with contextlib.redirect_stdout(out), mock.patch("sys.argv", [command, *words(*args)]):
        if command == "fairseq-syntax":
            cli.main()
        else:
            metrics.reset()
            vars(save_checkpoint).pop("best", None)
            importlib.import_module(command.replace("fairseq-", "fairseq_cli.")).cli_main()
    return out.getvalue()


def translate(*args):
    """What `fairseq-syntax translate` prints, and its status, which is 3 if a line failed."""
    with contextlib.redirect_stdout(io.StringIO()) as out:
        try:
            cli.main(["translate", *words(*args)])
        except SystemExit as stop:
            if stop.code != 3:
                raise
            return out.getvalue(), 3
    return out.getvalue(), 0


def spawn(command, *args, **options):
    """Run the installed command in a process of its own."""
    argv = [Path(sys.executable).with_name(command), *words(*args)]
    return subprocess.run(argv, capture_output=True, encoding="utf-8", **options)


def preprocess(corpus, destination, *flags):
    splits = [x for name in ("train", "valid", "test") for x in (f"--{name}pref", corpus / name)]
    run("fairseq-syntax", "preprocess -s de -t en", *splits, "--destdir", destination, *flags)
    return destination


def train(data, folder, *flags):
    run("fairseq-train", data, *PLUGIN, TRAINING, "--save-dir", folder, *flags)
    return folder / "checkpoint_last.pt"


def weights(checkpoint):
    """Without the tensors that fairseq never initialises, or fills only on loading."""
    unused = "_float_tensor", "proj_weight", "proj_bias", "1_weight", "1_bias", "2_weight", "2_bias"
    state = read_checkpoint(checkpoint)["model"]
    return {name: value for name, value in state.items() if not name.endswith(unused)}


def configure(data, *flags):
    """The config that fairseq-train would make of these flags."""
    argv = words(data, *PLUGIN, *flags)
    return convert_namespace_to_omegaconf(
        options.parse_args_and_arch(options.get_training_parser(), argv)
    )


def build(data, *flags):
    """The task and model that fairseq-train would build."""
    cfg = configure(data, *flags)
    task = tasks.setup_task(cfg.task)
    return task, task.build_model(cfg.model)


def generate(data, checkpoint, *flags):
    return run("fairseq-generate", data, *PLUGIN, DECODING, "--path", Path(checkpoint), *flags)


def interactive(data, checkpoint, text, *flags):
    files = ["--path", checkpoint, "--input", text]
    return run("fairseq-interactive", data, *PLUGIN, DECODING, *files, *flags)


def column(output, kind, field=-1):
    """One field of the S-, T-, H-, D-, P- or A- lines, in input order."""
    rows = [line.split("\t") for line in output.split("\n") if line.startswith(f"{kind}-")]
    return [row[field] for row in sorted(rows, key=lambda row: int(row[0][len(kind) + 1 :]))]


def export(checkpoint, data, folder):
    run("fairseq-syntax", "export", checkpoint, "--data", data, "-o", folder)
    return folder


def written_trees(path):
    """The trees of a --tree-output file, in input order."""
    rows = sorted((int(index), tree) for index, tree in (x.split("\t") for x in lines(path)))
    return [parse_tree(tree) for _, tree in rows]


def lines(path):
    return path.read_text(encoding="utf-8").removesuffix("\n").split("\n")
