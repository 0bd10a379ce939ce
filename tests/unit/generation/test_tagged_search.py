"""fairseq's own search, with trees."""

import json
from unittest import mock

import numpy as np
import pytest
import torch
from support.commands import column, generate, interactive, lines, run, written_trees
from support.pipelines import AWKWARD, write
from support.status import failing

import fairseq_syntax
from fairseq_syntax import InputError, Tree, parse_tree, read_trees
from fairseq_syntax.analysis.inspection import inspect_sentence
from fairseq_syntax.generation.tagging.tagging import tag
from fairseq_syntax.hub.alignment import align_words
from fairseq_syntax.modules.tagging.recording_decoder import Recording
from fairseq_syntax.syntax.template import top_phrases

PIECES = "--post-process none"
SEARCHES = [
    "--beam 1",
    "--nbest 3 --lenpen 0.5 --no-repeat-ngram-size 2",
    "--beam 4 --nbest 4 --diverse-beam-groups 2",
    "--diversity-rate 0.5 --nbest 2",
    "--sampling --sampling-topk 9 --temperature 2 --beam 2 --nbest 2",
    "--match-source-len",
    "--prefix-size 7 --print-alignment",
    "--score-reference",
    "--fp16",
]


@pytest.fixture
def data(pipeline):
    return pipeline("iwslt") / "data"


@pytest.fixture
def checkpoints(tagger):
    return tagger / "host/checkpoint_last.pt", tagger / "tagger/checkpoint_last.pt"


@pytest.fixture(scope="module")
def model(tagger):
    return fairseq_syntax.load(tagger / "model")


def spelt(pieces):
    text = pieces.replace("@@ ", "").removesuffix("@@").replace(" ", "")
    return text.replace("&apos;", "'").replace("&quot;", '"').replace("&amp;", "&")


def printed(output):
    return [line for line in output.split("\n") if line[:2] in ("H-", "D-", "P-", "A-")]


@pytest.mark.parametrize("flags", SEARCHES)
def test_any_search_prints_what_the_host_does(data, checkpoints, flags, tmp_path):
    host, tagger = checkpoints
    ours = generate(data, tagger, PIECES, flags, "--tree-output", tmp_path / "trees")
    assert printed(ours) == printed(generate(data, host, PIECES, flags, "--task translation"))
    trees, outputs = written_trees(tmp_path / "trees"), column(ours, "H")
    best = outputs[:: len(outputs) // len(trees)]
    assert ["".join(tree.words) for tree in trees] == [*map(spelt, best)]


@pytest.mark.parametrize(
    "options",
    [{}, {"diverse_beam_groups": 2}, {"sampling": True}, {"max_len_b": 3}, {"prefix": "The dog"}],
)
def test_the_searchs_own_states_are_those_of_a_second_pass(model, raw, options):
    def states():
        torch.manual_seed(0)
        np.random.seed(0)  # For the order of the batch.
        with mock.patch("fairseq_syntax.generation.tagging.tagged_generator.tag", wraps=tag) as spy:
            model.nbest(lines(raw / "test.de"), 4, beam=4, **options)
        _, (found,), tokens, *_ = spy.call_args.args
        return found[tokens != model.task.tgt_dict.pad()]

    with mock.patch.object(model.models[0], "read", side_effect=AssertionError):
        recorded = states()
    with mock.patch.object(Recording, "find", return_value=None):
        torch.testing.assert_close(recorded, states(), atol=1e-4, rtol=1e-4)


def test_ensembles_may_hold_stock_transformers(data, checkpoints, tmp_path):
    host, tagger = checkpoints
    generate(data, tagger, "--tree-output", tmp_path / "alone")
    for members in (f"{host}:{tagger}", f"{tagger}:{tagger}"):
        generate(data, members, "--tree-output", tmp_path / "trees")
        assert written_trees(tmp_path / "trees") == written_trees(tmp_path / "alone")


def test_given_words_get_the_treebanks_words_and_trees(data, checkpoints, raw, model, tmp_path):
    trees, tagger = tmp_path / "trees", checkpoints[1]
    scored = generate(data, tagger, "--score-reference --tree-output", trees)
    found = json.loads(
        run("fairseq-syntax", "evalb --json --lowercase", raw / "test.en.tree", trees)
    )
    assert found["f1"] > 65 and found["word_errors"] == 0
    assert written_trees(trees)[0].words == ["the", "dog", "does", "n't", "bark", "."]
    assert written_trees(trees)[2].words[:4] == ["a", "well-known", "dog", "("]

    given = generate(
        data, tagger, "--translations", raw / "test.en", "--tree-output", tmp_path / "t"
    )
    assert written_trees(tmp_path / "t") == written_trees(trees)
    assert printed(given) == printed(scored)
    results = model.translate(lines(raw / "test.de"), translation=lines(raw / "test.en"))
    assert [result.tree for result in results] == written_trees(trees)


@pytest.mark.parametrize("seed", range(4))
def test_any_tagger_gives_a_tree_whose_leaves_spell_the_output(tagger, seed):
    torch.manual_seed(seed)
    translator = fairseq_syntax.load(tagger / "model")
    (network,), vocabulary = translator.models, translator.task.vocabularies.require_tags()
    for weight in (*network.cutter.parameters(), *network.tagger.parameters()):
        weight.data.normal_() if seed else weight.data.fill_(torch.nan)
    codec = vocabulary.trees.text
    tokens = torch.randint(len(codec.dictionary), (5, 1000))
    tokens[0], tokens[1, 1:], tokens[2, :3], tokens[2, 3:], tokens[3, 9:] = 1, 1, 3, 1, 1
    tokens[:, -1] = codec.dictionary.eos()
    spellings = [codec.show(ids) for ids in tokens.tolist()]
    with torch.no_grad():
        trees = tag([network], [torch.randn(5, 1000, 32)], tokens, spellings, vocabulary, 20)
    assert trees[0] == Tree() and trees[2].words == ["<unk>"] * 3
    for tree, pieces in zip(trees, spellings):
        text = codec.join(pieces)
        assert "".join(tree.words) == text.replace(" ", "")
        assert all(word in text for word in tree.words)
        assert tree.depth <= 20 and parse_tree(str(tree)).words == tree.words


def test_prefixes_and_unknown_words_keep_their_spelling(model):
    source = AWKWARD[0][0]
    results = model.translate([source] * 3, prefix=["The żółw", "", "A"])
    assert [r.text[:8] for r in results[:2]] == ["the żółw", model.translate(source).text[:8]]
    assert all("".join(r.tree.words) == r.text.replace(" ", "") for r in results)
    assert model.translate(source, translation="").tree == Tree()
    assert model.translate(source, max_tree_depth=2).tree.depth == 2


def test_a_template_or_a_list_of_shapes_chooses_among_the_beam(model, raw):
    sources, options = lines(raw / "test.de"), {"beam": 12, "max_len_b": 30}
    beams = model.nbest(sources, 12, **options)
    shapes = model.nbest(sources, 12, distinct_shapes=True, **options)
    for beam, listed in zip(beams, shapes):
        assert listed[0] == beam[0] and len({top_phrases(r.tree) for r in listed}) == len(listed)
        assert listed == [r for r in beam if r in listed]
    assert max(map(len, shapes)) > 1
    wanted = [listed[-1] for listed in shapes]
    assert model.translate(sources, template=[r.tree for r in wanted], **options) == wanted
    unfit = model.translate(sources[0], template="(S (PP) (PP) (PP) (PP) .)", **options)
    assert unfit.text == beams[0][0].text and "none of the 12 candidates fits" in unfit.warning
    assert unfit.failed


def test_fairseqs_commands_say_when_no_candidate_fits(data, checkpoints, caplog):
    failing(generate, data, checkpoints[1], PIECES, "--template '(S (PP) (PP) (PP) (PP) .)'")
    assert "sentence 0, counted from 0: none of the 5 candidates fits the template" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tree_beam": 1}, "--tree-beam needs a tree decoder"),
        ({"no_template_edits": True}, "--no-template-edits needs a tree decoder"),
        ({"prefix": "the dog " * 5, "no_repeat_ngram_size": 2}, "a prefix has a repeat"),
        ({"constraints": "the dog " * 600}, "the model takes 1,023"),
        ({"like": "the dog sleeps."}, "needs a constituency parser"),
        ({"translation": "the dog " * 600}, "the model takes 1,023"),
        ({"score_reference": True}, "works with fairseq's own commands only"),
    ],
)
def test_what_a_tagger_cannot_do(model, options, message):
    with pytest.raises(InputError, match=message):
        model.translate("Der Hund schläft.", **options)


def test_interactive_prints_each_hypothesiss_tree_and_takes_constraints(
    data, checkpoints, pipeline, raw, tmp_path
):
    write(tmp_path / "in", (f"{line}\tdo@@ g" for line in lines(raw / "test.de")[:4]))
    flags = PIECES, "--constraints --nbest 2 --buffer-size 3 --batch-size 2"
    output = interactive(data, checkpoints[1], tmp_path / "in", *flags, "--print-trees")
    kinds = [line.partition("\t")[0] for line in output.split("\n") if "\t" in line]
    assert kinds[-11:] == [f"{k}-3" for k in ("S", "W", "C", *("H", "D", "TREE", "P") * 2)]
    trees = [parse_tree(tree) for tree in column(output, "TREE")]
    assert ["".join(tree.words) for tree in trees] == [*map(spelt, column(output, "H"))]
    assert all("do@@ g" in line for line in column(output, "H"))

    cut = pipeline("iwslt") / "test.de"
    stock = interactive(data.with_name("data-bin"), checkpoints[0], cut, "--task translation")
    for text in (cut, raw / "test.de"):
        assert printed(interactive(data, checkpoints[1], text)) == printed(stock)


def test_interactive_prints_a_tree_decoders_trees_too(tree_data, tree_checkpoint, corpus):
    flags = "--print-trees --nbest 2 --buffer-size 99 --batch-size 99"
    output = interactive(tree_data, tree_checkpoint, corpus / "test.de", flags)
    leaves = ["".join(parse_tree(tree).words) for tree in column(output, "TREE")]
    assert leaves == [line.replace(" ", "") for line in column(output, "D")]
    with pytest.raises(InputError, match="--print-trees is for fairseq-interactive"):
        generate(tree_data, tree_checkpoint, "--print-trees")


def test_translate_gives_trees_lists_and_alignments(tagger, model, raw, tmp_path):
    sentences = [*lines(raw / "test.de"), ""]
    write(tmp_path / "in", sentences)
    command = "fairseq-syntax", "translate", tagger / "model", tmp_path / "in"
    results = model.translate(sentences, print_alignment=True)
    assert [model.translate(x).tree for x in sentences] == [result.tree for result in results]
    (tmp_path / "trees").write_text(run(*command, "--format tree"))
    assert [*read_trees(tmp_path / "trees")] == [result.tree for result in results]
    records = [*map(json.loads, run(*command, "--format json --print-alignment").splitlines())]
    assert [r["alignment"] for r in records] == [[*map(list, r.alignment)] for r in results]
    assert "alignment" not in run(*command, "--format json")
    lists = map(json.loads, run(*command, "--format json --nbest 3").splitlines())
    assert all(parse_tree(r["tree"]).words or not r["text"] for found in lists for r in found)


@pytest.mark.parametrize("name", ["tagger", "tree_model"])
def test_each_output_word_is_aligned_with_a_source_word(request, raw, name):
    folder = request.getfixturevalue(name)
    model = fairseq_syntax.load(folder / "model" if name == "tagger" else folder)
    sentences = lines(raw / "test.de")
    for steering in ({}, {"translation": lines(raw / "test.en")}):
        results = model.translate(sentences, print_alignment=True, max_len_b=30, **steering)
        for source, result in zip(sentences, results):
            assert {j for _, j in result.alignment} == {*range(len(result.text.split()))}
            assert {i for i, _ in result.alignment} <= {*range(len(source.split()))}


def test_pieces_are_aligned_as_their_words(model):
    codec, source = model.task.vocabularies.source, 'Annas "Hund" bellt.'
    quote = codec.symbols(source).index("&quot;")
    pieces = [(0, 0), (quote, 1), (len(codec.symbols(source)) - 1, 2), (quote - 1, 3)]
    spellings = [" do", "g", " .", " it"]
    pairs = align_words(pieces, codec, source, spellings, "dog. it")
    assert pairs == ((0, 0), (1, 0), (2, 0), (0, 1))


def test_inspect_shows_the_tree_over_whole_words(model):
    found = inspect_sentence(model, AWKWARD[0][0])
    tree = model.translate(AWKWARD[0][0]).tree
    assert found.tree == str(tree)
    assert [step.label for step in found.attention.steps] == [n.word or n.label for n in tree.nodes]
    assert found.attention.weights.sum(axis=1) == pytest.approx(1, abs=1e-4)
    assert "<svg" in found._repr_svg_()


def test_fairseqs_commands_go_on_past_a_term_that_does_not_fit(data, checkpoints, tmp_path, caplog):
    write(tmp_path / "in", [f"Der Hund schläft.\t{'the dog ' * 5}", "Der Hund schläft.\tdog"])
    flags = PIECES, "--constraints --max-len-b 8 --buffer-size 2 --batch-size 2"
    output = failing(interactive, data, checkpoints[1], tmp_path / "in", *flags)
    missing, found = column(output, "H")
    assert not missing and "dog" in spelt(found)
    assert "sentence 0, counted from 0: no output was found" in caplog.text
    write(tmp_path / "in", ["Der Hund schläft.\t☃"])
    failing(interactive, data, checkpoints[1], tmp_path / "in", "--constraints")
    assert "the term '☃': the model's vocabulary cannot spell it" in caplog.text
    with pytest.raises(InputError, match="--min-len needs 90 tokens"):
        generate(data, checkpoints[1], PIECES, "--min-len 90 --max-len-a 1 --max-len-b 5")


def test_interactive_reads_all_its_input_as_raw_or_all_as_cut(tagger):
    def read(*typed):
        task = fairseq_syntax.load(tagger / "model").task
        found = (task.get_interactive_tokens_and_lengths([line], str)[0][0] for line in typed)
        return [task.src_dict.string(ids) for ids in found]

    codec = fairseq_syntax.load(tagger / "model").task.vocabularies.source
    typed = ["Annas Katze &amp; ein Hund.", "katze &amp; hund"]
    assert read(*typed) == [codec.dictionary.string(codec.line(line)) for line in typed]
    cut = " ".join(codec.symbols("Hundekatzen & ein Hund."))
    assert "@@ " in cut and read(cut, "Der Hund") == [cut, "<unk> <unk>"]
    with pytest.raises(InputError, match="line 2: it is in pieces, but"):
        read(typed[0], cut)
