"""Graph models through the real commands: preprocess, train, cache and generate."""

import shutil

import conllu
import pytest
import torch
import transformers
from support.commands import (
    SGB_SIZES,
    build,
    column,
    generate,
    interactive,
    lines,
    preprocess,
    run,
    train,
    weights,
)
from support.small_corpus import stored_ids, write
from support.tiny.bert import build_bert

from fairseq_syntax import InputError
from fairseq_syntax.data.annotations.annotation import COLUMNS
from fairseq_syntax.syntax.conllu import read_graphs

SGB = f"{SGB_SIZES} --criterion label_smoothed_cross_entropy --optimizer grouped_adam --arch"


def bert_change(checkpoint, bert):
    """The largest change to one of BERT's matrices."""
    name = "encoder.layer.0.output.dense.weight"
    before = transformers.AutoModel.from_pretrained(bert).state_dict()[name]
    return (weights(checkpoint)[f"encoder.bert.model.{name}"] - before).abs().max().item()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda blocks: blocks[1:], r"valid.de has 24 lines, but .*conllu has 23 parses"),
        (lambda blocks: blocks[::-1], r"valid.de.conllu, line 1: .*valid.de, line 1.*shifted"),
        (lambda b: [b[0].replace("\t0\troot", "\t99\troot"), *b[1:]], r"line \d+: head 99"),
    ],
)
def test_bad_parses_are_refused_with_file_and_line(corpus, bert, tmp_path, damage, message):
    folder = shutil.copytree(corpus, tmp_path / "in")
    path = folder / "valid.de.conllu"
    path.write_bytes("\n\n".join(damage(path.read_bytes().decode().strip().split("\n\n"))).encode())
    with pytest.raises(SystemExit, match=message):
        preprocess(folder, tmp_path / "data", "--source-graphs --bert", bert)
    assert not (tmp_path / "data").exists()


def test_a_freeze_ends_on_time_and_resuming_needs_no_bert_folder(graph_data, bert, tmp_path):
    copy = shutil.copytree(bert, tmp_path / "bert")
    flags = [
        SGB,
        "sgbd_small --bert-freeze-updates 2 --bert",
        copy,
        "--max-update",
    ]
    unbroken = train(graph_data, tmp_path / "a", *flags, "4")
    assert bert_change(train(graph_data, tmp_path / "b", *flags, "2"), bert) == 0
    shutil.rmtree(copy)
    resumed = train(graph_data, tmp_path / "b", *flags, "4")
    assert bert_change(resumed, bert) > 0
    torch.testing.assert_close(weights(resumed), weights(unbroken))
    for flag in ("--finetune-from-model", "--continue-once"):
        assert bert_change(train(graph_data, tmp_path / flag, *flags, "5", flag, resumed), bert) > 0


def test_cached_equals_uncached_and_each_bert_has_its_own_cache(corpus, graph_data, bert, tmp_path):
    flags = [SGB, "sgbd_small --freeze-bert --optimizer sgd --lr 0.5 --max-update 3"]
    cached = [*flags, "--num-workers 1 --bert-cache", tmp_path / "cache"]
    expected = weights(train(graph_data, tmp_path / "a", *flags))
    torch.testing.assert_close(weights(train(graph_data, tmp_path / "b", *cached)), expected)
    made = {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").glob("*.npy")}
    assert len(made) == 2  # Training and validation data.

    train(graph_data, tmp_path / "c", *cached)
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").glob("*.npy")} == made
    other = build_bert(tmp_path / "other", corpus / "train.de", seed=1)
    train(graph_data, tmp_path / "d", *cached, "--bert", other)
    assert len(list((tmp_path / "cache").glob("*.npy"))) == 4
    with pytest.raises(InputError, match="--freeze-bert"):
        train(graph_data, tmp_path / "e", SGB, "sgbc_small --bert-cache", tmp_path / "cache")


def test_generate_with_alignments_ensembles_and_reference_scores(corpus, graph_data, tmp_path):
    sgbc, sgbd = (
        train(graph_data, tmp_path / arch, SGB, arch, "--max-update 1 --disable-validation")
        for arch in ("sgbc_small", "sgbd_small")
    )
    alone, twice, mixed = (
        generate(graph_data, members, "--print-alignment --max-len-b 5")
        for members in (sgbd, f"{sgbd}:{sgbd}", f"{sgbc}:{sgbd}")
    )
    assert column(alone, "S") == lines(corpus / "test.de") and all(column(alone, "A"))
    assert column(twice, "D") == column(alone, "D")
    assert column(mixed, "D", 1) != column(alone, "D", 1)
    assert column(generate(graph_data, sgbc, "--score-reference"), "D") == lines(corpus / "test.en")
    with pytest.raises(InputError, match="pass --parser stanza"):
        interactive(graph_data, sgbc, corpus / "test.de")


def test_other_relations_or_another_berts_pieces_are_refused(corpus, graph_data, tmp_path):
    flags = SGB, "sgbc_small --max-update 1 --disable-validation"
    ours = train(graph_data, tmp_path / "a", *flags)
    data = shutil.copytree(graph_data, tmp_path / "reordered")
    first, *others = lines(data / "relations.de.txt")
    (data / "relations.de.txt").write_bytes("\n".join([first, *reversed(others)]).encode())
    with pytest.raises(InputError, match=r"relations\.de\.txt in the data folder is not the one"):
        generate(data, ours)

    other = build_bert(tmp_path / "bert", corpus / "valid.de")
    prepared = "--target-trees --source-graphs --vocab-size 300 --bert"
    theirs = train(preprocess(corpus, tmp_path / "data", prepared, other), tmp_path / "b", *flags)
    with pytest.raises(InputError, match=r"tokenizer.* in the data folder is not the one"):
        generate(graph_data, f"{ours}:{theirs}")


def test_training_limits_count_berts_pieces_and_report_what_they_drop(graph_data, caplog):
    task, _ = build(graph_data, SGB, "sgbc_small")
    task.load_dataset("valid")
    dataset = task.dataset("valid")
    tokens, pieces = dataset.dataset.src.sizes, dataset.pieces.sizes
    limit = int(sorted(pieces)[12])
    assert ((tokens <= limit) & (pieces > limit)).any()
    kept = [i for i in range(24) if max(tokens[i], pieces[i]) <= limit]
    batches = task.get_batch_iterator(
        dataset, max_tokens=3 * limit, max_positions=(limit, 99), ignore_invalid_inputs=True
    ).frozen_batches
    assert sorted(index for batch in batches for index in batch) == kept
    assert all(len(batch) * pieces[batch].max() <= 3 * limit for batch in batches)
    assert f"{24 - len(kept)} samples have invalid sizes" in caplog.text


@pytest.mark.parametrize("arch", ["sgbd_small", "sgb_seq2drnn_small"])
def test_the_side_of_the_padding_changes_no_state(graph_data, arch):
    task, model = build(graph_data, SGB_SIZES, "--arch", arch)
    inputs = []
    for task.cfg.left_pad_source in (True, False):
        task.load_dataset("valid")
        dataset = task.dataset("valid")
        inputs.append(dataset.collater([dataset[i] for i in range(5)])["net_input"])
    assert not torch.equal(*(net_input["src_tokens"] for net_input in inputs))
    left, right = (model.eval().encoder.forward_non_torchscript(x)["encoder_out"] for x in inputs)
    torch.testing.assert_close(left, right)


@pytest.mark.parametrize("language", ["de", "ru", "zh"])
def test_all_of_pud_gets_one_node_for_each_word(real_data, bert, tmp_path, language):
    (source,), (target,) = (real_data.glob(f"pud/{x}_*.conllu") for x in (language, "en"))
    shutil.copy(source, tmp_path / f"pud.{language}.conllu")
    write(tmp_path / "pud.en", [graph.text for graph in read_graphs(target)])
    flags = [f"preprocess -s {language} -t en --source-graphs --bert", bert]
    run("fairseq-syntax", *flags, "--trainpref", tmp_path / "pud", "--destdir", tmp_path / "data")
    sentences = conllu.parse(source.read_text(encoding="utf-8"))
    heads = [[word["head"] for word in s if isinstance(word["id"], int)] for s in sentences]
    rows = stored_ids(tmp_path / f"data/train.{language}-en.{language}.graph")
    assert len(rows) == 1000 and [row[::COLUMNS] for row in rows] == heads
