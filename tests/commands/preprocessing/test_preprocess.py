"""`fairseq-syntax preprocess`, through its real entry point."""

import json
import shutil

import pytest
from fairseq.data import Dictionary
from support import small_corpus
from support.accidents import contents
from support.commands import lines, preprocess, run

from fairseq_syntax.data.folder import Metadata
from fairseq_syntax.syntax.brackets import read_trees

MICE = "(ROOT (S (NP (NNS Mice)) (VP (VBP run)) (. .)))"
CATS = "(ROOT (S (NP (NNS Cats)) (VP (VBP sleep)) (. .)))"


def write(folder, de, en, tree):
    for split in ("train", "valid", "test"):
        for suffix, rows in (("de", de), ("en", en), ("en.tree", tree)):
            if rows is not None:
                small_corpus.write(folder / f"{split}.{suffix}", rows)
    return folder


def stored(data, split, language):
    dictionary = Dictionary.load(str(data / f"dict.{language}.txt"))
    sentences = small_corpus.stored_ids(data / f"{split}.de-en.{language}")
    return [dictionary.string(ids, "sentencepiece") for ids in sentences]


def stored_trees(data, split):
    decode = small_corpus.vocabularies(data).trees.decode
    trees = small_corpus.stored_ids(data / f"{split}.de-en.en.tree")
    return [decode(zip(ids[::3], ids[1::3], ids[2::3])) for ids in trees]


@pytest.mark.parametrize("flags", ["--vocab-size 90", "--whole-words", "--joined-dictionary"])
def test_text_and_trees_come_back_as_they_went_in(corpus, tmp_path, flags):
    data = preprocess(corpus, tmp_path / "data", "--target-trees", flags)
    assert stored(data, "train", "de") == lines(corpus / "train.de")
    assert stored(data, "train", "en") == lines(corpus / "train.en")
    assert stored_trees(data, "train") == list(read_trees(corpus / "train.en.tree"))
    is_joined = (data / "dict.de.txt").read_bytes() == (data / "dict.en.txt").read_bytes()
    assert is_joined == (flags == "--joined-dictionary")


def test_workers_change_nothing(corpus, tree_data, tmp_path):
    data = preprocess(corpus, tmp_path / "data", "--target-trees --vocab-size 300 --workers 2")
    assert contents(data) == contents(tree_data)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--vocab-size 5", "--vocab-size 5 is too small: the text needs 12"),
        ("--whole-words --sentencepiece-model m", "does not take --sentencepiece-model"),
        ("--lowercase", "--lowercase describes an existing data-bin"),
        ("--add-layers --target-trees", "--add-layers needs a data-bin in --destdir"),
    ],
)
def test_flags_that_cannot_work_get_a_plain_message(tmp_path, flags, message):
    with pytest.raises(SystemExit, match=message):
        preprocess(write(tmp_path, ["abcdefgh"], ["a"], None), tmp_path / "data", flags)


def test_a_long_line_without_spaces_is_learnt_like_any_other(tmp_path):
    line = "世界杯" * 2000
    data = preprocess(write(tmp_path, [line], ["a"], None), tmp_path / "data")
    assert stored(data, "test", "de") == [line]
    assert max(map(len, Dictionary.load(str(data / "dict.de.txt")).symbols)) <= 16


def test_rare_whole_words_become_unknown_and_keep_their_space(tmp_path):
    write(tmp_path, ["a"] * 3, ["Mice run."] * 2 + ["Mice <pad>."], None)
    data = preprocess(tmp_path, tmp_path / "data", "--whole-words --nwordstgt 8")
    assert stored(data, "train", "en")[1:] == ["Mice run.", "Mice <unk><unk><unk>."]


@pytest.mark.parametrize("empty_tree", ["", "(ROOT)"])
def test_empty_lines_and_failed_parses_leave_training_data_only(tmp_path, empty_tree):
    source, target = ["a", "", "c", "d"], ["Mice run.", "", "Oh no.", "Cats sleep."]
    write(tmp_path, source, target, [MICE, empty_tree, "(())", CATS])
    files = ["--trainpref", tmp_path / "train", "--validpref", tmp_path / "valid"]
    data = tmp_path / "data"
    out = run("fairseq-syntax", "preprocess -s de -t en --target-trees", *files, "--destdir", data)
    assert stored(data, "train", "en") == ["Mice run.", "Cats sleep."]
    assert [str(tree) for tree in stored_trees(data, "valid")][::3] == [MICE, CATS]
    assert [len(tree.words) for tree in stored_trees(data, "valid")] == [3, 0, 2, 3]
    for part in (
        "train: 4 read, 2 kept, 2 dropped",
        "dropped, empty line: 1 (first at line 2)",
        "dropped, failed parse: 1 (first at line 3)",
        "valid: 4 read, 4 kept, 0 dropped",
        "kept, failed parse: 1",
        "0.000% unknown",
        "tree depth: mean 3.0, deepest 3",
    ):
        assert part in out


def test_trees_alone_are_enough_and_test_data_needs_none(tmp_path):
    write(tmp_path, ["a", "b"], None, [MICE, CATS])
    (tmp_path / "test.en.tree").unlink()
    data = preprocess(tmp_path, tmp_path / "data", "--target-trees")
    assert stored(data, "valid", "en") == ["Mice run.", "Cats sleep."]
    assert stored(data, "test", "de") == ["a", "b"]


@pytest.mark.parametrize(
    ("target", "trees", "message"),
    [
        (["Mice run."], [MICE, CATS], r"train.de has 2 lines, but .*train.en has 1"),
        (["Mice run.", "Cats sleep."], [MICE], r"has 2 lines, but .*train.en.tree has 1 trees"),
        (["Mice run.", "Cats sleep."], [MICE, CATS[:-1]], "train.en.tree, line 2: unbalanced"),
        (["Mice run.", "Cats sleep."], [MICE, MICE], r"en.tree, line 2: .*'Mice run \.'.*Mend"),
        (["Mice run.", "Cats sleep."], None, "there is no file .*train.en.tree"),
        (["", ""], ["(())", "(())"], "no pair is left"),
    ],
)
@pytest.mark.parametrize("workers", [1, 2])
def test_bad_input_is_refused_and_leaves_nothing(tmp_path, target, trees, message, workers):
    before = contents(write(tmp_path, ["a", "b"], target, trees))
    with pytest.raises(SystemExit, match=message):
        preprocess(tmp_path, tmp_path / "data", f"--target-trees --workers {workers}")
    assert contents(tmp_path) == before


def test_earlier_data_is_replaced_only_on_request_and_only_by_complete_data(tmp_path):
    write(tmp_path, ["a", "b"], ["Mice run.", "Cats sleep."], [MICE, CATS])
    data = preprocess(tmp_path, tmp_path / "data", "--target-trees")
    (data / "notes.txt").write_text("mine")
    before = contents(data)
    with pytest.raises(SystemExit, match="--overwrite"):
        preprocess(tmp_path, data)
    (tmp_path / "test.en.tree").write_text(f"{CATS}\n{MICE}\n")
    with pytest.raises(SystemExit, match="shifted"):
        preprocess(tmp_path, data, "--target-trees --overwrite")
    only_train = "preprocess -s de -t en --overwrite --trainpref", tmp_path / "train"
    with pytest.raises(SystemExit, match="has the split test, which this run would not make"):
        run("fairseq-syntax", *only_train, "--destdir", data)
    assert contents(data) == before
    preprocess(tmp_path, data, "--overwrite")
    assert (data / "notes.txt").exists() and not list(data.glob("*tree*"))


def test_new_test_data_can_reuse_all_the_vocabularies(corpus, tree_data, tmp_path):
    models = ",".join(str(tree_data / f"sentencepiece.{x}.model") for x in ("de", "en"))
    reuse = ["--srcdict", tree_data / "dict.de.txt", "--tgtdict", tree_data / "dict.en.txt"]
    command = ["preprocess -s de -t en --target-trees --testpref", corpus / "test", *reuse]
    with pytest.raises(SystemExit, match="needs the --sentencepiece-model"):
        run("fairseq-syntax", *command, "--destdir", tmp_path)
    run("fairseq-syntax", *command, f"--sentencepiece-model '{models}' --destdir", tmp_path)
    made = contents(tmp_path)
    assert "test.de-en.en.tree.bin" in made
    assert {n for n in made if made[n] != contents(tree_data)[n]} == {"syntax.json"}


def test_annotations_are_added_to_a_folder_of_ours(corpus, bert, tree_data, graph_data, tmp_path):
    data = shutil.copytree(tree_data, tmp_path / "data")
    preprocess(corpus, data, "--add-layers --source-graphs --bert", bert)
    for prefix in (path.with_suffix("") for path in graph_data.glob("*.bin")):
        assert small_corpus.stored_ids(data / prefix.name) == small_corpus.stored_ids(prefix)
    with pytest.raises(SystemExit, match="is there already; pass --overwrite"):
        preprocess(corpus, data, "--add-layers --target-trees")

    metadata = json.loads((data / "syntax.json").read_bytes())
    parser = {"parser": "stanza", "lang": "de"}
    (data / "syntax.json").write_text(json.dumps(metadata | {"parser": parser}, indent=2) + "\n")
    before = contents(data)
    again = "preprocess -s de -t en --add-layers --overwrite --source-graphs --bert", bert
    with pytest.raises(SystemExit, match=r"test files are not those .* its sentence 1$"):
        run("fairseq-syntax", *again, "--testpref", corpus / "valid", "--destdir", data)
    run("fairseq-syntax", *again, "--testpref", corpus / "test", "--destdir", data)
    assert contents(data) == before


def test_added_trees_pass_over_the_training_pairs_that_were_dropped(tmp_path):
    write(tmp_path, ["a", "", "c"], ["Mice run.", "Mice run.", "Cats sleep."], [MICE, MICE, CATS])
    data = preprocess(tmp_path, tmp_path / "data", "--whole-words")
    preprocess(tmp_path, data, "--add-layers --target-trees")
    assert [*map(str, stored_trees(data, "train"))] == [MICE, CATS]
    assert {*Metadata.load(data).files, "syntax.json"} == {*contents(data)}


def test_multi30k_trees_give_back_the_raw_lines(real_data, tmp_path):
    prefix = real_data / "multi30k/valid"
    command = "preprocess -s de -t en --target-trees --trainpref"
    run("fairseq-syntax", command, prefix, "--destdir", tmp_path)
    raw = [" ".join(line.split()) for line in lines(prefix.with_suffix(".en"))]
    assert stored(tmp_path, "train", "en") == raw
    leaves = ["".join(tree.words) for tree in stored_trees(tmp_path, "train")]
    assert leaves == [line.replace(" ", "") for line in raw]
