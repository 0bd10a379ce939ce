"""One file of awkward words, through parse, preprocess, train and translate."""

import json

import pytest
from support.commands import (
    SGB_SIZES,
    column,
    export,
    generate,
    preprocess,
    run,
    train,
    translate,
    written_trees,
)

from fairseq_syntax.syntax.conllu import format_graph, read_graphs
from fairseq_syntax.syntax.graph import Graph, Token

PARSED = [
    "Der Mann schläft im Garten.",
    "\u00ad first \u200b middle \ufffd last \U000fe4fa",
    "",
    "a two-week [SEP] [PAD] <unk> </s> 🙂🙂 世界杯 trip",
    "( item(s) :-) NP # _ 2\u00a01/2 a\u2028b",
    "你好，世界？ … a\tb",
]
# A pair as another parser annotates it, with words that the text does not spell.
SOURCE, TARGET = "Le prix du pain: 26 000", "We're gonna pay Jo's 2\u00a01/2 (two) bills"
GRAPH = Graph(
    words=("Le", "prix", "de", "le", "pain", ":", "26 000"),
    heads=(2, 0, 5, 5, 2, 2, 2),
    relations=("det", "root", "case", "det", "nmod", "punct", "appos"),
    tags=("X",) * 7,
    tokens=tuple(
        Token(text, 1 + (text == "du"), text != "pain")
        for text in ("Le", "prix", "du", "pain", ":", "26 000")
    ),
    text=SOURCE,
)
TREE = (
    "(S (PRP We) (VBP 're) (VP (VBG gon) (TO na) (VB pay) (NP (NNP Jo) (POS 's)"
    " (CD 2\u00a01/2) (-LRB- -LRB-) (CD two) (-RRB- -RRB-) (NNS bills))))"
)


def append(path, text):
    with path.open("ab") as file:
        file.write(text.encode())


@pytest.mark.filterwarnings("ignore:::stanza")
def test_awkward_words_come_out_as_they_went_in(bert, stanza_models, tmp_path):
    stanza = "--lang de --parser stanza --parser-model", stanza_models
    for language, suffix, kind, line, parse in (
        ("de", "conllu", "dependencies", SOURCE, format_graph(GRAPH)),
        ("en", "tree", "constituents", TARGET, TREE),
    ):
        text, parses = tmp_path / f"train.{language}", tmp_path / f"train.{language}.{suffix}"
        append(text, "".join(f"{line}\n" for line in PARSED))
        summary = run("fairseq-syntax", "parse", text, "-o", parses, "--kind", kind, *stanza)
        assert "lines: 6, fallbacks: 0" in summary
        append(text, line)
        append(parses, parse)
    for path in list(tmp_path.glob("train.*")):
        for split in ("valid", "test"):
            path.with_name(path.name.replace("train", split)).symlink_to(path)

    data = preprocess(tmp_path, tmp_path / "data", "--target-trees --source-graphs --bert", bert)
    graphs = list(read_graphs(tmp_path / "test.de.conllu"))
    assert "dem" in graphs[0].words and graphs[-1].words == GRAPH.words

    flags = "--arch sgb_seq2drnn_small --criterion tree_cross_entropy --max-update 2"
    checkpoint = train(data, tmp_path, SGB_SIZES, flags)
    # Stanza ends a word at any kind of space, and between two leaves each kind is a plain one.
    expected = [*(" ".join(line.split()) for line in PARSED), TARGET]
    flags = "--score-reference --scoring sacrebleu --tree-output", tmp_path / "trees"
    output = generate(data, checkpoint, *flags)
    assert column(output, "S") == [*(line.replace("\t", " ") for line in PARSED), SOURCE]
    assert column(output, "D") == expected and "BLEU = 100.00" in output
    leaves = ["".join(tree.words) for tree in written_trees(tmp_path / "trees")]
    assert leaves == [line.replace(" ", "") for line in expected]

    model = export(checkpoint, data, tmp_path / "model")
    flags = "--beam 1 --max-len-b 9 --format json"
    from_text, from_parses = (
        [json.loads(line) for line in output.split("\n")[:-1]]
        for output in (
            translate(model, tmp_path / name, flags)[0] for name in ("test.de", "test.de.conllu")
        )
    )
    assert [record["score"] < 0 for record in from_text] == [bool(line) for line in expected]
    for ours, theirs in zip(from_text[:-1], from_parses[:-1], strict=True):
        assert ours == theirs | {"score": pytest.approx(theirs["score"], abs=1e-4)}
