"""Every reader, on files as people save them and on damaged ones."""

import gzip
import json
import os
import random
from contextlib import suppress
from types import SimpleNamespace

import pytest
from support.commands import build, preprocess, run, spawn

from fairseq_syntax import InputError
from fairseq_syntax.io.lines import read_lines, split_words
from fairseq_syntax.metrics.system_output import read_output, read_scores
from fairseq_syntax.metrics.tree_files import read_pairs
from fairseq_syntax.preprocessing.corpus import Corpus
from fairseq_syntax.preprocessing.settings import PreprocessSettings
from fairseq_syntax.syntax.brackets import parse_tree, read_trees
from fairseq_syntax.syntax.conllu import format_graph, read_graphs
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.tasks.decoding.steering_flags import FLAGS, SteeringFlags

ODD = "a\u2028b\x85c\fd\xa0é"
SENTENCES = [["Bär", ODD, "runs", "."], ["Two", "dogs", "sleep", "."]]
TEXT = "".join(" ".join(words) + "\n" for words in SENTENCES)
TREES = "".join(f"{Tree.flat(words)}\n" for words in SENTENCES)
CONLLU = "".join(format_graph(Graph.chain(words)) for words in SENTENCES)
LOG = f"S-1\tb\nD-1\t-0.5\t{' '.join(SENTENCES[1])}\nD-0\t-1\t{' '.join(SENTENCES[0])}\n"
NUMBERED = f"1\t{Tree.flat(SENTENCES[1])}\n0\t{Tree.flat(SENTENCES[0])}\n"

# For each kind of file: its text, what ends a record, its reader, and what that must give.
KINDS = {
    "text": (TEXT, None, lambda p: [*map(split_words, read_lines(p))], SENTENCES),
    "trees": (TREES, "\n", lambda p: [tree.words for tree in read_trees(p)], SENTENCES),
    "tree output": (NUMBERED, "\n", lambda p: [x.test.words for x in read_pairs(p, p)], SENTENCES),
    "conllu": (CONLLU, "\n\n", lambda p: [[*g.words] for g in read_graphs(p)], SENTENCES),
    "log": (LOG, "\n", lambda p: [*map(split_words, read_output(p))], SENTENCES),
    "scores": ("0.5\n-2\n", "\n", read_scores, [0.5, -2]),
}


def as_people_save_it(text, folder, record_end=None):
    """The text in a file, in each way that must change nothing."""
    ways = {
        "plain": text,
        "crlf": text.replace("\n", "\r\n"),
        "bom": "\ufeff" + text,
        "no last newline": text.rstrip("\n"),
        "trailing spaces": text.replace("\n", "  \n"),
    }
    if record_end:
        ways["joined files with boms"] = text.replace(record_end, record_end + "\ufeff")
        ways["blank lines"] = "\n" + text.replace(record_end, record_end + " \n\n")
    for name, saved in ways.items():
        (folder / name).write_bytes(saved.encode())
        yield folder / name
    (folder / "zipped é.gz").write_bytes(gzip.compress(text.encode()))
    yield folder / "zipped é.gz"


@pytest.mark.parametrize("kind", KINDS)
def test_the_way_of_saving_changes_nothing(tmp_path, kind):
    text, record_end, read, expected = KINDS[kind]
    for path in as_people_save_it(text, tmp_path, record_end):
        assert read(path) == expected, path.name


@pytest.mark.parametrize("kind", KINDS)
def test_other_encodings_and_broken_archives_are_named(tmp_path, kind):
    text, _, read, _ = KINDS[kind]
    last = text.count("\n") + 1
    for name, content, message in [
        ("latin", text.encode() + "Bär".encode("latin-1"), f"latin, line {last}: .*not UTF-8"),
        ("wide", text.encode("utf-16"), "wide, line 1: .*UTF-8"),
        ("cut.gz", gzip.compress(text.encode())[:-9], "cannot read .*cut.gz"),
        ("plain.gz", text.encode(), "cannot read .*plain.gz: Not a gzipped file"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match=message):
            read(tmp_path / name)


@pytest.mark.parametrize(
    ("flag", "texts"),
    [("templates", ["(S (NP The dog) (VP) .)", "(NP)"]), ("prefixes", [f"Bär {ODD}", "Two"])],
)
def test_steering_files_as_people_save_them(tree_data, tmp_path, flag, texts):
    task, _ = build(tree_data, "--arch seq2drnn_small")
    expected = [task.steer(FLAGS[flag], text) for text in texts]
    for path in as_people_save_it("\n".join([*texts, ""]), tmp_path, "\n"):
        steering = SteeringFlags(task.steer, SimpleNamespace(**dict.fromkeys(FLAGS) | {flag: path}))
        steering.check_size(2, "the input")
        assert steering.select([0, 1]) == expected, path.name


def test_a_corpus_from_windows_gives_the_same_data(corpus, bert, graph_data, tmp_path):
    folder = tmp_path / "mes données"
    folder.mkdir()
    for path in corpus.iterdir():
        text = path.read_text(encoding="utf-8")
        text = text.rstrip() if path.suffix == ".de" else text + "\n"
        saved = text.replace("\n", " \r\n").encode("utf-8-sig")
        (folder / f"{path.name}.gz").write_bytes(gzip.compress(saved))
    (folder / "train.de.gz").unlink()  # Its parses are enough.
    flags = "--target-trees --source-graphs --vocab-size 300 --workers 2 --bert"
    data = preprocess(folder, folder / "data", flags, bert)
    for path in graph_data.iterdir():
        assert (data / path.name).read_bytes() == path.read_bytes(), path.name


@pytest.mark.parametrize(
    ("source", "target", "trees", "expected"),
    [
        ("a\nb\n\n", "a\nb\n", "(X a)\n\n(X b)\n", ["(X a)", "(X b)"]),
        ("a\nb\n", "a\nb\n", "\n(X b)\n\n\n", ["", "(X b)"]),
        ("a\nb\n\n", "a\nb\n\n", "(X a)\n(X b)\n\n", ["(X a)", "(X b)", ""]),
        ("a\nb\n\n", "b\n\n", "(X a)\n(X b)\n", "x.de has 3 lines, but .*x.en has 2 lines"),
        ("a\n\nb\n", "a\nb\n", "(X a)\n(X b)\n", "x.de has 3 lines, but .*x.en has 2 lines"),
    ],
)
def test_final_blank_lines_are_sentences_only_where_the_files_agree(
    tmp_path, source, target, trees, expected
):
    for suffix, text in (("de", source), ("en", target), ("en.tree", trees)):
        (tmp_path / f"x.{suffix}").write_text(text)
    settings = PreprocessSettings("de", "en", tmp_path, target_trees=True)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            Corpus.find(str(tmp_path / "x"), settings, is_test=False)
    else:
        records = Corpus.find(str(tmp_path / "x"), settings, is_test=False).records()
        assert [record.tree.text for record in records] == expected


def test_scoring_passes_over_a_spare_last_line_but_not_a_missing_one(tmp_path):
    for name, text in (("clean", TEXT), ("spare", TEXT + " \n"), ("short", "Two dogs sleep .\n\n")):
        (tmp_path / name).write_bytes(text.encode())
    clean, spare, short = (tmp_path / name for name in ("clean", "spare", "short"))
    files = (clean, clean), (clean, spare), (spare, clean)
    scores = [run("fairseq-syntax", "score --json", a, "--ref", b) for a, b in files]
    assert len(set(scores)) == 1
    answers = [
        run("fairseq-syntax", "compare --json", a, a, "--names a b --ref", b) for a, b in files
    ]
    assert len(set(answers)) == 1
    with pytest.raises(SystemExit, match="differ in length"):
        run("fairseq-syntax", "score", short, "--ref", spare)


def test_standard_input_and_accented_paths_in_an_ascii_locale(tmp_path):
    reference = tmp_path / "la référence"
    reference.write_bytes(TEXT.encode())
    locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    typed = "\ufeff" + TEXT.replace("\n", "\r\n").rstrip()
    done = spawn("fairseq-syntax", "score - --json --ref", reference, input=typed, env=locale)
    assert json.loads(done.stdout)["chrf"] == 100


def mutants(text, path):
    """The file, 400 times over, with bytes dropped, repeated or put in."""
    rng = random.Random(0)
    extras = [*(bytes([b]) for b in b"()\t\n\r #-._019\0\xff"), b"", b"9" * 5000, b"-NONE-"]
    for _ in range(400):
        content = bytearray(text.encode())
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(content) + 1)
            span = slice(start, start + rng.choice([0, 1, 1, 20]))
            content[span] = rng.choice([*extras, content[span] * 2])
        path.write_bytes(content)
        yield path


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_file_gives_a_result_or_an_error_that_names_it(tmp_path, kind):
    text, _, read, _ = KINDS[kind]
    refused = 0
    for path in mutants(text, tmp_path / "damaged"):
        try:
            read(path)
        except InputError as error:
            assert str(path) in str(error)
            refused += 1
    assert 0 < refused < 400


def test_what_is_read_from_a_damaged_treebank_is_sound_and_can_be_written(tmp_path):
    trees = []
    for path in mutants(TREES, tmp_path / "damaged"):
        with suppress(InputError):
            trees += read_trees(path)
    assert len(trees) > 20
    for tree in trees:
        assert Tree.pruned(tree.nodes) == tree
        assert len(parse_tree(str(tree)).words) == len(tree.words)
