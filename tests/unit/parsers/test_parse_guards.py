"""What is done about a parser's failures. These parsers are written to fail."""

from dataclasses import replace

import pytest

from fairseq_syntax.errors import InputError
from fairseq_syntax.parsers import ParserSettings
from fairseq_syntax.parsers.fitting import fit_graph, fit_tree
from fairseq_syntax.parsers.line_parser import LineParser
from fairseq_syntax.parsers.parse_file import KINDS, ParseJob, parse_file
from fairseq_syntax.parsers.settings import locate_model
from fairseq_syntax.syntax.brackets import parse_tree
from fairseq_syntax.syntax.conllu import format_graph, read_graphs
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Node, Tree


def good(line):
    return replace(Graph.chain(line.split()), is_fallback=False)


def guarded(parse_batch):
    return LineParser(parse_batch, fit_graph, lambda line: Graph.chain(line.split()))


def fallbacks(parse_batch, lines):
    parses = guarded(parse_batch).parse(lines)
    assert [graph.text for graph, _ in parses] == lines
    assert [graph.is_fallback for graph, _ in parses] == [bool(why) for _, why in parses]
    return [graph.text for graph, _ in parses if graph.is_fallback]


def out_of_memory(lines):
    if "b" in lines:
        raise MemoryError
    return lines


@pytest.mark.parametrize(
    ("fault", "lost"),
    [
        (out_of_memory, ["b"]),
        (lambda lines: [line for line in lines if line != "b"], ["b"]),
        (reversed, ["a", "c"]),
    ],
)
def test_a_failed_dropped_or_swapped_line_costs_no_other(fault, lost):
    assert fallbacks(lambda lines: [*map(good, fault(lines))], ["a", "b", "", "c"]) == lost


@pytest.mark.parametrize("heads", [(2, 7), (2, 1), (0, 2), (0, -1), (0,), (0, 0)])
def test_heads_are_checked_and_may_have_several_roots(heads):
    refused = fallbacks(lambda lines: [replace(good(x), heads=heads) for x in lines], ["a b"])
    assert refused == ([] if heads == (0, 0) else ["a b"])


def test_a_parser_that_breaks_for_good_stops_the_run():
    answers = [[good("a")]]
    parser = guarded(lambda lines: answers.pop())
    with pytest.raises(InputError, match="fails even on"):
        parser.parse(["one", "two"])


def test_batches_hold_lines_of_like_length_and_never_a_huge_one():
    batches = []

    def parse(lines):
        batches.append([len(line.split()) for line in lines])
        return list(map(good, lines))

    lines = [" ".join("w" * size) for size in (9, 1, 1200, 8, 2, 100, 3, 100, 100, 4)]
    parses = guarded(parse).parse([*lines, "字" * 600], batch_size=4)
    assert batches[1:] == [[100, 100], [100, 9], [8, 4, 3, 2], [1]]
    assert [i for i, (graph, _) in enumerate(parses) if graph.is_fallback] == [2, 10]


@pytest.fixture
def job(tmp_path, monkeypatch):
    parser = guarded(lambda lines: list(map(good, lines)))
    monkeypatch.setitem(KINDS, "dependencies", (lambda *_: parser, format_graph))
    settings = ParserSettings("stanza", "de")
    return ParseJob(tmp_path / "in", tmp_path / "out", "dependencies", settings, overwrite=True)


def test_a_line_of_too_many_bytes_costs_only_its_own_record(job, capsys):
    job.input.write_text(f"one\n{'word ' * 500_000}\ntwo\n")
    summary = parse_file(job)
    assert [graph.text for graph in read_graphs(job.output)] == ["one", "", "two"]
    assert summary.endswith("lines: 3, fallbacks: 1")
    assert "line 2: fallback: the line is longer than the limit" in capsys.readouterr().err


@pytest.mark.parametrize(("bad", "size"), [(2, 2), (4, 30), (11, 100)])
def test_a_large_share_of_fallbacks_fails_the_job(job, bad, size):
    job.input.write_text(f"{'a ' * 600}\n" * bad + "one\n" * (size - bad))
    with pytest.raises(InputError, match=f"fallbacks: {bad}, which is too many"):
        parse_file(job)
    assert len([*read_graphs(job.output)]) == size
    job.input.write_text(f"{'a ' * 600}\n" * (bad - 1) + "one\n" * (size - bad + 1))
    assert parse_file(job).endswith(f"fallbacks: {bad - 1}")


def test_parses_name_their_model_without_a_private_path(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "alice"))
    (model := home / "models/mine").mkdir(parents=True)
    monkeypatch.chdir(home)
    settings, near = ParserSettings("stanza", "de", "models/mine/"), home / "text/train.conllu"
    assert (settings.model, replace(settings, model="gsd").model) == (str(model), "gsd")
    assert '"./../models/mine"' in settings.stamp(near)
    assert ParserSettings.from_json(locate_model(settings.stamp(near), near)) == settings
    far = ParserSettings.from_json(settings.stamp(tmp_path / "public/train.conllu"))
    assert far.model == ".../mine"
    with pytest.raises(InputError, match="give the parser's as --parser-model"):
        far.folder  # noqa: B018
    for other in (settings.to_json(), "UDPipe 2", None):
        assert locate_model(other, near) == other


def test_a_tokeniser_may_drop_only_invisible_characters():
    graph = fit_graph(good("Tür zu !"), "T\xadür \u200bzu!")
    assert [token.space_after for token in graph.tokens] == [True, False, True]
    for line in ("Tür zu ? !", "Tür zu ! ?", "Tür zu"):
        with pytest.raises(InputError, match="do not spell"):
            fit_graph(good("Tür zu !"), line)


def test_trees_are_made_readable_or_refused():
    tree = fit_tree(Tree((Node(1, "NP"), Node(2, "CD", "26 000"))), "26 000")
    assert parse_tree(str(tree)).words == ["26", "000"]
    deep = Tree((*(Node(depth, "S") for depth in range(1, 600)), Node(600, "NN", "a")))
    with pytest.raises(InputError, match="deeper"):
        fit_tree(deep, "a")


@pytest.mark.parametrize(
    "text", ["UDPipe 2", "[]", "{}", '{"parser": "stanza", "lang": 3}', '{"colour": "red"}']
)
def test_foreign_settings_are_refused(text):
    with pytest.raises(InputError, match="parser settings"):
        ParserSettings.from_json(text)
