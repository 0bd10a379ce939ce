"""Training that would lose a file, or could not work, is refused before it starts."""

import shutil

import pytest
from support.commands import FROZEN, PLUGIN, SGB_SIZES, TRANSFORMER, generate, run, train, weights

from fairseq_syntax import InputError

ONCE = "--max-update 1 --disable-validation"


@pytest.mark.parametrize("names", [["best"], ["best", "last"]])
@pytest.mark.parametrize(
    "flags",
    [FROZEN, "--arch seq2drnn_transformer --criterion tree_cross_entropy --init-from-transformer"],
)
def test_the_users_checkpoints_are_not_overwritten(pipeline, backbone, tmp_path, flags, names):
    copies = [shutil.copy(backbone, tmp_path / f"checkpoint_{name}.pt") for name in names]
    for given in (copies[0], backbone):
        with pytest.raises(InputError, match="--save-dir"):
            train(pipeline("iwslt") / "data", tmp_path, flags, given, ONCE)
    assert all(copy.read_bytes() == backbone.read_bytes() for copy in copies)


def test_a_resumed_run_does_not_overwrite_the_checkpoint_to_fine_tune(tree_data, tmp_path):
    last = train(tree_data, tmp_path, TRANSFORMER, ONCE)
    with pytest.raises(InputError, match=r"would overwrite .*checkpoint_last\.pt.* --save-dir"):
        train(tree_data, tmp_path, TRANSFORMER, ONCE, "--finetune-from-model", last)


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ("", "--optimizer adam --lr 5e-4 --batch-size 64"),
        ("--optimizer adam --max-tokens 999 --lr-scheduler fixed", "--lr 5e-4"),
        ("--optimizer sgd", "--batch-size 64"),
    ],
)
def test_missing_flags_are_named_in_a_line_that_works(tree_data, tmp_path, given, advice):
    flags = tree_data, *PLUGIN, TRANSFORMER, ONCE, given, "--num-workers 0 --save-dir", tmp_path
    with pytest.raises(InputError, match=f"say: {advice}$"):
        run("fairseq-train", *flags)
    run("fairseq-train", *flags, advice)
    assert (tmp_path / "checkpoint_last.pt").exists()


def test_moses_asks_for_the_languages(pipeline, backbone):
    job = pipeline("iwslt") / "data", backbone, "--tokenizer moses"
    with pytest.raises(InputError, match=r"add -s de -t en$"):
        generate(*job)
    assert "\nD-0" in generate(*job, "-s de -t en --beam 1 --max-len-b 3")


@pytest.mark.parametrize(
    ("given", "rate"), [("", 0.0005), ("--optimizer grouped_adam --bert-lr-scale 0.2", 0.002)]
)
def test_adam_gives_bert_a_smaller_rate_also_when_it_resumes(graph_data, tmp_path, given, rate):
    flags = SGB_SIZES, given, f"--arch sgbc_small {ONCE} --lr 0.01 --max-update"
    a, b = (weights(train(graph_data, tmp_path, *flags, n)) for n in "12")
    steps = {name: (b[name] - a[name]).abs().max() for name in a if name.endswith(".weight")}
    of_bert = max(step for name, step in steps.items() if ".bert." in name)
    assert [of_bert, max(steps.values())] == pytest.approx([rate, 0.01], rel=0.1)
