"""Input past a limit: a quick refusal in a file of data, and one lost line in decoding."""

import gzip
import json
import math
import resource
from functools import partial

import pytest
from support.commands import (
    DECODING,
    PLUGIN,
    SGB_SIZES,
    TRANSFORMER,
    column,
    export,
    generate,
    interactive,
    preprocess,
    run,
    spawn,
    train,
    translate,
    written_trees,
)
from support.small_corpus import write
from support.status import failing

import fairseq_syntax
from fairseq_syntax import InputError
from fairseq_syntax.io.lines import MAX_LINE_BYTES, MAX_WORDS, read_lines, too_long
from fairseq_syntax.metrics.scorer import Scorer
from fairseq_syntax.metrics.system_output import read_output
from fairseq_syntax.syntax.brackets import MAX_DEPTH, parse_tree
from fairseq_syntax.syntax.conllu import format_graph, read_graphs
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Node, Tree

MANY_WORDS = " ".join(["Hund"] * (MAX_WORDS + 1))
MANY_BYTES = "ä" * MAX_LINE_BYTES
MANY_TOKENS = " ".join(["Der"] * 1100)
ONE_WORD = "Hund" * 20_000


def four_gigabytes(path, start, filling):
    path.write_bytes(gzip.compress(start) + gzip.compress(filling * 2**22) * 1000)
    return path


@pytest.mark.parametrize(
    ("command", "start", "filling", "message"),
    [
        ("score {0} --ref {0}", b"a\n", b"a", "line 2: the line is longer than the limit"),
        ("evalb {0} {0}", b"(NN a)\n(S", b"\n", "line 2: this tree is not closed within"),
    ],
)
def test_a_small_archive_of_a_huge_record_is_refused_in_little_memory(
    tmp_path, command, start, filling, message
):
    path = four_gigabytes(tmp_path / "huge.gz", start, filling)
    cap = partial(resource.setrlimit, resource.RLIMIT_AS, (2**31, 2**31))
    done = spawn("fairseq-syntax", command.format(path.name), cwd=tmp_path, preexec_fn=cap)
    assert done.stderr.startswith(f"error: huge.gz, {message}")


def test_a_line_may_reach_the_limit_however_it_is_saved(tmp_path):
    line = "a" * MAX_LINE_BYTES
    assert list(read_lines(write(tmp_path / "in", [f"\ufeff{line}\r", "b"]))) == [line, "b"]
    with pytest.raises(InputError, match=r"line 1: .* 1,000,000 bytes"):
        list(read_lines(write(tmp_path / "in", [line + "a"])))


@pytest.mark.parametrize("excess", [*range(1, 9), MAX_LINE_BYTES + 11, MAX_LINE_BYTES + 12])
def test_cutting_a_long_line_moves_no_other(tmp_path, excess):
    long = "a\u0308" * 1000 + " " * (MAX_LINE_BYTES - 3000 + excess)
    first, cut, last = read_lines(write(tmp_path / "in", ["a", long, "b"]), cut_long=True)
    assert (first, last) == ("a", "b") and "1,000,000 bytes" in too_long(cut)


def test_an_endless_line_is_not_read_to_its_end(tmp_path):
    with pytest.raises(InputError, match="line 2: no line end comes in 100,000,000 bytes"):
        list(read_lines(four_gigabytes(tmp_path / "huge.gz", b"a\n", b"a"), cut_long=True))


def test_a_tree_may_reach_the_limit_on_depth_and_a_deeper_one_can_be_written():
    def nested(depth):
        return "(S " * (depth - 1) + "(NN a)" + ")" * (depth - 1)

    assert parse_tree(nested(MAX_DEPTH)).depth == MAX_DEPTH
    tree = Tree.pruned([*(Node(depth, "S") for depth in range(1, 10_000)), Node(10_000, "NN", "a")])
    assert str(tree) == f"(ROOT {nested(10_000)})"


def test_ribes_refuses_a_book_on_one_line():
    with pytest.raises(InputError, match="translation 2 has 20,001 tokens"):
        Scorer([["a", "a"]]).score("ribes", ["a", "a " * 20_001])


def test_preprocess_names_the_line_with_too_many_words(tmp_path):
    write(tmp_path / "x.de", ["a", MANY_WORDS])
    write(tmp_path / "x.en", ["a", "b"])
    files = "--trainpref", tmp_path / "x", "--destdir", tmp_path / "data"
    with pytest.raises(SystemExit, match=r"x\.de, line 2: the sentence has 5,001 words"):
        run("fairseq-syntax", "preprocess -s de -t en", *files)


@pytest.fixture(scope="module")
def sources(sources):
    return sources[:3]


@pytest.fixture(scope="module")
def expected(tree_model, sources):
    results = fairseq_syntax.load(tree_model).translate(sources, max_len_b=40)
    assert len({result.text for result in results}) == 3
    return results


@pytest.fixture(scope="module")
def long_data(corpus, bert, sources, tmp_path_factory):
    """Data whose validation and test splits hold an overlong sentence and an empty one."""
    folder = tmp_path_factory.mktemp("long")
    for path in corpus.glob("train.*"):
        (folder / path.name).symlink_to(path)
    texts = [sources[0], MANY_TOKENS, sources[1], "", sources[2]]
    for split in ("valid", "test"):
        write(folder / f"{split}.de", texts)
        write(folder / f"{split}.de.conllu", [format_graph(Graph.chain(t.split())) for t in texts])
        write(folder / f"{split}.en", ["The dog sleeps ."] * 5)
        write(folder / f"{split}.en.tree", ["(S (NP The dog) (VBZ sleeps) (. .))"] * 5)
    flags = "--target-trees --source-graphs --vocab-size 300 --bert"
    return preprocess(folder, folder / "data", flags, bert)


def test_generate_keeps_the_place_of_an_overlong_sentence(
    long_data, tree_checkpoint, expected, tmp_path
):
    flags = "--print-alignment --max-tokens 6 --tree-output", tmp_path / "trees"
    done = spawn(
        "fairseq-generate", long_data, *PLUGIN, DECODING, "--path", tree_checkpoint, *flags
    )
    output, summary = done.stdout, done.stderr.splitlines()[-1]
    assert done.returncode == 3 and "Generate test with beam=5" in output
    texts = read_output(write(tmp_path / "log", [output]))
    assert texts[::2] == [result.text for result in expected] and texts[1] == ""
    trees = written_trees(tmp_path / "trees")
    assert trees[::2] == [result.tree for result in expected] and trees[1] == Tree()
    assert column(output, "D", 1)[1] == "-inf" and column(output, "T") == ["The dog sleeps ."] * 5
    assert "sentence 1, counted from 0: its output is empty, since it has 1,101 source" in summary
    skipping = generate(long_data, tree_checkpoint, "--skip-invalid-size-inputs-valid-test")
    assert len(column(skipping, "D")) == 4


@pytest.mark.parametrize("buffering", ["--buffer-size 1", "--buffer-size 4 --batch-size 4"])
def test_interactive_keeps_the_places_of_overlong_lines(
    tree_data, tree_checkpoint, sources, expected, tmp_path, caplog, buffering
):
    texts = [sources[0], MANY_TOKENS, "", sources[1], MANY_WORDS, MANY_BYTES, sources[2]]
    output = failing(
        interactive, tree_data, tree_checkpoint, write(tmp_path / "in", texts), buffering
    )
    found = column(output, "D")
    assert found[::3] == [result.text for result in expected]
    assert found[1] == found[4] == found[5] == ""
    warned = [text.split()[1] for text in caplog.messages if "its output is empty" in text]
    assert warned == ["1,", "4,", "5,"]


def test_interactive_names_a_typed_line_that_is_not_utf_8(tree_model):
    task = fairseq_syntax.load(tree_model).task
    task.get_interactive_tokens_and_lengths(["Ein Hund."], str)
    with pytest.raises(InputError, match="line 2: the text is not UTF-8"):
        task.get_interactive_tokens_and_lengths(["B\udce4r"], str)


def test_translate_keeps_the_places_of_overlong_lines(
    tree_model, sources, expected, tmp_path, caplog
):
    texts = [sources[0], MANY_BYTES, "", sources[1], MANY_WORDS, ONE_WORD, sources[2]]
    flags = "--format json --max-len-b 40"
    output, status = translate(tree_model, write(tmp_path / "in", texts), flags)
    assert status == 3
    records = [json.loads(line) for line in output.splitlines()]
    assert [record["text"] for record in records[::3]] == [result.text for result in expected]
    assert records[2] == {"text": "", "score": 0, "tree": "(ROOT)"}
    for index, limit in (1, "1,000,000 bytes"), (4, "limit is 5,000"), (5, "limit is 20,000"):
        problem = records[index].pop("problem")
        assert records[index] == {"text": "", "score": None, "tree": "(ROOT)", "failed": True}
        assert limit in problem
        assert f"in, line {index + 1} gets an empty output: {problem}" in caplog.text


def test_python_refuses_an_overlong_sentence_only_when_it_is_alone(
    tree_model, sources, expected, caplog
):
    model = fairseq_syntax.load(tree_model)
    results = model.translate([MANY_WORDS, *sources], prefix=["A", "", "", ""], max_len_b=40)
    assert [result.tree for result in results] == [Tree(), *(result.tree for result in expected)]
    assert results[0].score == -math.inf and "sentences[0] gets an empty output" in caplog.text
    [[nothing]] = model.nbest([ONE_WORD], 2)
    assert "tokens" in nothing.problem
    with pytest.raises(InputError, match="5,001 words"):
        model.translate(MANY_WORDS)
    with pytest.raises(InputError, match="not UTF-8"):
        model.translate(["B\udce4r"])


def test_a_graph_model_goes_on_past_overlong_parses(corpus, long_data, tmp_path, caplog):
    flags = SGB_SIZES, "--arch sgbd_small --max-update 1 --train-subset test"
    with pytest.raises(InputError, match=r"validation sentence 1, .* --skip-invalid-size"):
        train(long_data, tmp_path / "refused", *flags)
    checkpoint = train(long_data, tmp_path, *flags, "--skip-invalid-size-inputs-valid-test")
    output = failing(generate, long_data, checkpoint, "--max-len-b 5")
    scores = [*map(float, column(output, "D", 1))]
    assert [*map(math.isfinite, scores)] == [True, False, True, True, True]

    first, _, _, _, last = read_graphs(long_data.parent / "test.de.conllu")
    graphs = [first, Graph.chain(MANY_WORDS.split()), Graph(), last]
    parses = write(tmp_path / "in.conllu", map(format_graph, graphs))
    model = export(checkpoint, long_data, tmp_path / "model")
    output, _ = translate(model, parses, "--format json --max-len-b 5")
    marks = [json.loads(line).get("warning", "") for line in output.splitlines()]
    assert ["has no parse" in mark for mark in marks] == [True, False, False, True]
    found = [json.loads(line)["score"] for line in output.splitlines()]
    assert found == pytest.approx([scores[0], None, 0, scores[4]], abs=1e-3)
    assert f"in.conllu, line {len(first.words) + 5} gets an empty output" in caplog.text


def test_learned_positions_set_the_limit_of_their_model(tree_data, tmp_path):
    flags = "--encoder-learned-pos --max-source-positions 90 --disable-validation"
    checkpoint = train(tree_data, tmp_path, TRANSFORMER, flags)
    model = fairseq_syntax.load(export(checkpoint, tree_data, tmp_path / "model"))
    fits, long = model.translate(["Der " * 89, "Der " * 90], max_len_b=3)
    assert math.isfinite(fits.score) and long.problem.endswith("91 tokens; the limit is 90")
