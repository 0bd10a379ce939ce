"""Reading and writing CoNLL-U."""

import re
import tracemalloc

import conllu
import pytest

from fairseq_syntax.errors import InputError
from fairseq_syntax.syntax.conllu import format_graph, read_graphs, split_graphs
from fairseq_syntax.syntax.graph import Graph, HeadError, Token, check_heads, join_tokens


def row(name, form="w", head="_", relation="_", tag="_", misc="_"):
    return f"{name}\t{form}\t_\t{tag}\t_\t_\t{head}\t{relation}\t_\t{misc}\n"


def sentence(*heads):
    return "".join(row(i, head=head) for i, head in enumerate(heads, 1))


GERMAN = (
    "# sent_id = 1\n# text = Geh zum Haus!\n# text_en = Go to the house!\n"
    + row(1, "Geh", 0, "root", "VERB")
    + row("2-3", "zum")
    + row(2, "zu", 4, "case", "ADP")
    + row(3, "dem", 4, "det", "DET")
    + row("3.1", "gehen")
    + row(4, "Haus", 1, "obl:arg", "NOUN", "Gloss=house|SpaceAfter=No")
    + row(5, "!", 1, "punct", "PUNCT")
)
ODD = (
    row(1, "#", 0, misc="SpaceAfter=No")
    + row(2, "_", 0)
    + row("3-3", "26 000")
    + row(3, "26 000", 2)
)
FILE = f"{GERMAN}\n{ODD}\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "in.conllu"
        path.write_bytes(text.encode())
        return list(read_graphs(path))

    return read


def test_nodes_are_syntactic_words(read):
    assert read(GERMAN) == [
        Graph(
            words=("Geh", "zu", "dem", "Haus", "!"),
            heads=(0, 4, 4, 1, 1),
            relations=("root", "case", "det", "obl:arg", "punct"),
            tags=("VERB", "ADP", "DET", "NOUN", "PUNCT"),
            tokens=(
                Token("Geh", 1, True),
                Token("zum", 2, True),
                Token("Haus", 1, False),
                Token("!", 1, True),
            ),
            text="Geh zum Haus!",
        )
    ]


def test_odd_forms_several_roots_and_rebuilt_text(read):
    [graph] = read(ODD)
    assert (graph.words, graph.heads, graph.text) == (("#", "_", "26 000"), (0, 0, 2), "#_ 26 000")


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(FILE.replace("\n\n", "\n\t\n"), id="tab between sentences"),
        pytest.param(FILE.replace("\n", "\t\n"), id="trailing tabs"),
        pytest.param(f"# newdoc id = a\n# text_en = b\n\n{FILE}# the end\n", id="file comments"),
    ],
)
def test_layouts_give_the_same_graphs(read, text):
    assert len(read(text)) == 2
    assert read(text) == read(FILE)


@pytest.mark.parametrize("comment", ["# text =", "# text = ", "# sent_id = 7"])
def test_comments_alone_can_be_an_empty_sentence(read, comment):
    assert [len(graph.words) for graph in read(f"{ODD}\n{comment}\n\n{ODD}")] == [3, 0, 3]


@pytest.mark.parametrize(
    ("block", "line", "message"),
    [
        (sentence(2, 0, 2, 7), 4, "head 7 is outside"),
        (sentence(0, 3, 2), 2, "cycle"),
        (sentence(2, 1), 1, "cycle"),
        (sentence(1), 1, "cycle"),
        (sentence(0, "_"), 2, "as head, found '_'"),
        (sentence(-1), 1, "as head"),
        (sentence("²"), 1, "as head"),
        (sentence("9" * 5000), 1, "as head"),
        (row(1, head=0) + row(3, head=1), 2, "expected the id 2"),
        (sentence(0) + sentence(0), 2, "blank line missing"),
        (sentence(0) + "# text = next\n", 2, "blank line missing"),
        (row("2-3") + sentence(0, 1, 1), 1, "out of order"),
        (row("1-2") + row(1, head=0) + row("2-3"), 3, "out of order"),
        (row("1-2") + sentence(0), 2, "word 2 of a multi-word token"),
        (sentence(0).replace("\t", " "), 1, "10 columns.*found 1"),
        (row(1, "a\tb", 0), 1, "10 columns.*found 11"),
        (row(1, "", 0), 1, "FORM"),
        (sentence(*range(5001)), 1, "5,001 words"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_name_the_file_and_line(read, block, line, message):
    with pytest.raises(InputError, match=rf"in\.conllu, line {line + 2}: .*{message}"):
        read(f"{sentence(0)}\n{block}")


def test_a_cycle_is_found_at_the_end_of_a_long_chain():
    check_heads([*range(2, 100_001), 0])
    with pytest.raises(HeadError):
        check_heads([*range(2, 100_001), 1])


def test_a_file_without_blank_lines_is_not_held_in_memory(tmp_path):
    path = tmp_path / "in.conllu"
    path.write_text(row(1, "w" * 1000, 0) * 30_000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="line 1: no blank line"):
            list(split_graphs(path))
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_what_we_write_we_read(read):
    graphs = [*read(FILE), Graph(), Graph(parser="{}"), Graph.chain(["a\u2028b", "#", "\xa0"])]
    assert read("".join(map(format_graph, graphs))) == graphs
    assert (graphs[-1].heads, graphs[-1].is_fallback) == ((0, 1, 2), True)
    assert Graph.chain([]) == Graph()


def test_tabs_and_line_ends_in_words_do_not_break_the_file(read):
    [graph] = read(format_graph(Graph.chain(["a\tb", "c\nd"])))
    assert graph.words == ("a b", "c d")


@pytest.mark.parametrize("name", ["pud/de_pud-ud-test", "pud/zh_pud-ud-test", "ud-ru-taiga/valid"])
def test_real_treebanks_match_another_reader_and_survive_writing(real_data, read, name):
    path = real_data / f"{name}.conllu"
    graphs = list(read_graphs(path))
    theirs = conllu.parse(path.read_text(encoding="utf-8"))
    assert [list(zip(g.words, g.heads, g.relations)) for g in graphs] == [
        [(w["form"], w["head"], w["deprel"]) for w in words if isinstance(w["id"], int)]
        for words in theirs
    ]
    texts = [re.sub(" +", " ", graph.text) for graph in graphs]  # Tokens know single spaces.
    assert [join_tokens(graph.tokens) for graph in graphs] == texts
    assert read("".join(map(format_graph, graphs))) == graphs
