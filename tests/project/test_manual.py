"""The manual against the code."""

import argparse
import re
import runpy
import shlex
import subprocess
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import pytest
from fairseq import options
from fairseq.models import MODEL_REGISTRY
from support.commands import REPOSITORY, TRAINING, lines, run, spawn, written_trees
from support.small_corpus import write

from fairseq_syntax import parse_tree
from fairseq_syntax.cli import COMMANDS
from fairseq_syntax.models.syntax_model import SyntaxModel

PAGES = [
    REPOSITORY / "README.md",
    REPOSITORY / "CHANGELOG.md",
    *REPOSITORY.glob("docs/*.md"),
    *REPOSITORY.glob("examples/**/*.md"),
]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda x: str(x.relative_to(REPOSITORY)))

# The tutorial's shell copies the synthetic corpus in place of each download. It only lists our
# commands and fairseq's, because they start much sooner in the test's own process.
SHELL = """
set -euo pipefail
curl() {
    case ${2##*/} in train.*) split=train ;; val.*) split=valid ;; test_*) split=test ;; esac
    head -n 100 "$corpus/$split.${2: -5:2}" | gzip
}
list() { printf '"%s" ' "$@" >>commands && echo >>commands; }
fairseq-syntax() { list fairseq-syntax "$@"; }
fairseq-train() { list fairseq-train "$@"; }
fairseq-generate() { list fairseq-generate "$@"; }
"""


def code_blocks(page):
    """The language and the text of each."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def test_the_reference_is_current_and_lists_every_preset():
    sections = runpy.run_path(str(REPOSITORY / "scripts/reference.py"))["sections"]
    page = (REPOSITORY / "docs/reference.md").read_text("utf-8")
    assert page == "\n".join(sections()), "run: python scripts/reference.py > docs/reference.md"
    presets = [name for name, model in MODEL_REGISTRY.items() if issubclass(model, SyntaxModel)]
    assert presets and [name for name in presets if f"`{name}`" not in page] == []


@each_page
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def flags_of(command, arguments):
    """Those that it takes. fairseq's depend on the task, the model and so on."""
    if command.startswith("syntax "):
        module = import_module(COMMANDS[command.removeprefix("syntax ")])
        module.add_arguments(parser := argparse.ArgumentParser())
        return parser._option_string_actions
    chosen = re.findall(r"--(?:task|arch|criterion|optimizer|lr-scheduler)=? ?[a-z]\w*", arguments)
    if command == "train":
        parser, chosen = options.get_training_parser(), ["--arch transformer", *chosen]
    else:
        parser = options.get_generation_parser(interactive=command == "interactive")
    options.parse_args_and_arch(parser, ["data", *" ".join(chosen).split()])
    return parser._option_string_actions


@each_page
def test_the_commands_have_the_flags_that_they_are_given(page):
    text = "".join(text for _, text in code_blocks(page)).replace("\\\n", "")
    pattern = r"fairseq-(syntax \w+|train|generate|interactive)\b(.*?)(?: -- | \| | # |&&|$)"
    for command, arguments in re.findall(pattern, text, re.M):
        known = flags_of(command, arguments)
        assert [x for x in re.findall(r" (--?[a-z][\w-]*)", arguments) if x not in known] == []


def commands_of(script, corpus):
    """Run a block of the tutorial, and give the words of each command that is left to run."""
    (listed := Path("commands")).write_text("")
    subprocess.run(["bash", "-c", f"corpus=$1{SHELL}{script}", "bash", corpus], check=True)
    return map(shlex.split, listed.read_text("utf-8").splitlines())


def test_the_tutorial_runs_in_an_empty_folder(corpus, stanza_models, tmp_path, monkeypatch, capsys):
    tiny = {
        "parse": ["--parser-model", stanza_models],
        "fairseq-train": ["--max-epoch 1 --batch-size 8 --warmup-updates 1 --num-workers 0"],
        "fairseq-generate": ["--max-len-b 10 --num-workers 0"],
        "translate": ["--lenpen 0"],  # Or so weak a model would run on to the limit.
        "experiment": ["--dry-run"],  # Its own tests train the systems.
    }
    monkeypatch.chdir(tmp_path)
    printed = defaultdict(list)
    for language, text in code_blocks(REPOSITORY / "docs/tutorial.md"):
        if language == "python":
            exec(text, {})
        elif language == "bash":
            for program, *arguments in commands_of(text, corpus):
                name = arguments[0] if program == "fairseq-syntax" else program
                printed[name].append(run(program, shlex.join(arguments), *tiny.get(name, [])))
                if name == "parse":  # This parser's labels are random, and the template needs some.
                    trees = Path(arguments[arguments.index("-o") + 1])
                    write(trees, lines(corpus / trees)[: len(lines(trees))])

    assert len(written_trees(Path("test.trees"))) == len(lines(Path("test.de")))
    assert "BLEU" in printed["score"][0]
    tree, steered = printed["translate"]
    assert parse_tree(tree).words and "," in steered and steered.endswith(".\n")
    assert "(ROOT" in capsys.readouterr().out
    assert "--control seq2drnn_attn_control" in printed["experiment"][0]


def test_the_example_of_a_new_encoder_trains(tree_data, tmp_path):
    text = dict(code_blocks(REPOSITORY / "docs/architecture.md"))["python"]
    (tmp_path / "my_models").mkdir(parents=True)
    (tmp_path / "my_models/__init__.py").write_text(text)
    flags = "--user-dir my_models --arch bag_seq2drnn --task syntax_translation"
    brief = "--criterion tree_cross_entropy --max-update 1"
    done = spawn("fairseq-train", tree_data, flags, brief, TRAINING, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "BagEncoder" in done.stdout + done.stderr
