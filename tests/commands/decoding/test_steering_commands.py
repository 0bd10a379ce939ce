"""Steering from fairseq-generate, fairseq-interactive, translate and Python."""

import json
import shutil
from functools import partial

import pytest
from support import commands
from support.commands import TRANSFORMER, column, lines, run, train, written_trees
from support.status import failing
from support.tiny.trees import fits_template

import fairseq_syntax
from fairseq_syntax import InputError
from fairseq_syntax.parsers.loading import ParserSettings, load_tree_parser
from fairseq_syntax.syntax.template import top_phrases

TEMPLATES = ["(S (PP) , (NP) (VP) .)", "(S (NP The (NN dog)) (VP) .)", "", "(NP)"] * 3


@pytest.fixture
def generate(tree_data, tree_checkpoint):
    return partial(commands.generate, tree_data, tree_checkpoint)


@pytest.fixture
def interactive(tree_data, tree_checkpoint):
    return partial(commands.interactive, tree_data, tree_checkpoint)


@pytest.fixture
def translate(tree_model, corpus):
    files = tree_model, corpus / "test.de"
    return lambda *flags: commands.translate(*files, "--max-len-b 40", *flags)[0].splitlines()


def save(path, texts):
    path.write_bytes("\ufeff".encode() + "\r\n".join(texts).encode())
    return path


def test_each_way_in_gives_the_same_trees_for_a_file_of_templates(
    sources, model, generate, translate, tmp_path
):
    file, trees = save(tmp_path / "templates", [*TEMPLATES, " ", "", ""]), tmp_path / "trees"
    output = generate("--templates", file, "--tree-output", trees)
    trees = written_trees(trees)
    assert all(fits_template(tree, text) for tree, text in zip(trees, TEMPLATES) if text)
    assert ", " in column(output, "D")[0] and " ," not in column(output, "D")[0]
    assert column(output, "D")[1].startswith("The dog ")
    assert translate("--format tree --templates", file) == [*map(str, trees)]
    results = model.translate(sources, template=TEMPLATES, max_len_b=40)
    assert [result.tree for result in results] == trees


def test_a_fronted_phrase_is_moved_there_from_the_plain_translation(corpus, model):
    sources = lines(corpus / "train.de")[:40]
    plain = model.translate(sources, template="(S (NP) (VP) .)", max_len_b=40)
    options = {"template": TEMPLATES[0], "max_len_b": 40}
    fronted = model.translate(sources, **options)
    masked = model.translate(sources, no_template_edits=True, **options)
    assert all(fits_template(result.tree, TEMPLATES[0]) for result in fronted + masked)
    moved = [(p, f) for p, f, m in zip(plain, fronted, masked) if f.text != m.text]
    assert len(moved) > 2
    for before, after in moved:
        letters = [sorted("".join(result.tree.words).lower()) for result in (before, after)]
        assert sorted([*letters[0], ","]) == letters[1]


def test_a_template_goes_with_prefixes(corpus, model, generate, translate, tmp_path):
    text, starts = "(S (NP) (VP (VBZ) (*)) .)", ["The old", "A"] * 6
    flags, trees = [f"--template '{text}' --prefixes", save(tmp_path / "p", starts)], tmp_path / "t"
    texts = column(generate(*flags, "--tree-output", trees), "D")
    assert all(map(str.startswith, texts, starts)) and translate(*flags) == texts
    assert all(fits_template(tree, text) for tree in written_trees(trees))
    options = {"template": text, "prefix": starts, "max_len_b": 40}
    results = model.translate(lines(corpus / "test.de"), **options)
    assert [result.text for result in results] == texts


def test_a_tree_is_a_template_down_to_a_depth(corpus, sources, model, translate, interactive):
    tree = fairseq_syntax.parse_tree("(S (NP (DT The) (UNHEARD dog)) (VP (VBZ runs)) (. .))")
    cut = model.translate(sources, template=tree, template_depth=2, max_len_b=40)
    assert cut == model.translate(sources, template="(S (NP) (VP) (. .))", max_len_b=40)
    flags = "--template-depth 2 --template '(S (NP The dog) (VP (VBZ)) .)'"
    typed = column(interactive(corpus / "test.de", flags, "--buffer-size 5"), "D")
    assert translate(flags) == typed == [result.text for result in cut]


def test_like_uses_the_parser_that_was_exported(tree_data, tree_checkpoint, v1, tmp_path):
    parser, example = v1 / "seq2drnn_parser", "Cat the sees dog the"
    (tree,) = load_tree_parser(ParserSettings("seq2drnn", "en", str(parser))).parse([example])
    flags = "--data", tree_data, "-o", tmp_path / "model", "--parser-model", parser
    run("fairseq-syntax", "export", tree_checkpoint, *flags)
    shutil.rmtree(parser)
    exported = fairseq_syntax.load(tmp_path / "model")
    assert exported.task.example_parser(example) == tree[0]
    result = exported.translate("Ein Hund.", like=example, max_len_b=40)
    assert top_phrases(result.tree) == top_phrases(tree[0])
    deeper = exported.translate("Ein Hund.", like=example, template_depth=9).tree
    assert [node[:2] for node in deeper.nodes] == [node[:2] for node in tree[0].nodes]


def test_interactive_takes_terms_and_goes_on_past_blocked_ones(sources, interactive, tmp_path):
    typed = tmp_path / "typed"
    typed.write_text(f"{sources[0]}\tdog dog dog\n{sources[1]}\tgardenman\told cat\n")
    flags = "--no-repeat-ngram-size 2 --constraints unordered --buffer-size 2 --batch-size 2"
    blocked, met = column(failing(interactive, typed, flags), "D")
    assert not blocked and "gardenman" in met and "old cat" in met


def test_prefix_size_starts_with_the_reference(corpus, generate):
    output = generate("--prefix-size 4 --post-process none")
    for ours, reference in zip(column(output, "H"), column(output, "T"), strict=True):
        assert ours.split()[:4] == reference.split()[:4]
    whole = generate("--prefix-size 99")
    assert column(whole, "D") == lines(corpus / "test.en")


def test_a_finished_translation_gets_its_best_tree_and_score(
    corpus, model, generate, translate, tmp_path
):
    references = corpus / "test.en"
    output = generate("--beam 30 --translations", references)
    assert column(output, "D") == lines(references)
    scores = [float(score) for score in column(output, "D", 1)]
    gold = column(generate("--score-reference --beam 30"), "D", 1)
    assert scores == [*map(float, gold)]

    flags = "--beam 30 --format json --translations"
    records = map(json.loads, translate(flags, references))
    assert [record["score"] for record in records] == pytest.approx(scores, abs=1e-3)
    result = model.translate("Ein Hund.", translation="A ☃ <b>dog</b>.")
    assert result.text == "A ☃ <b>dog</b>." and "".join(result.tree.words) == "A☃<b>dog</b>."
    blank = save(tmp_path / "blank", ["", *lines(references)[1:]])
    first = json.loads(translate("--format json --translations", blank)[0])
    assert first == {"text": "", "score": None, "tree": "(ROOT)"}


def test_lists_of_different_sentences_and_of_different_shapes(sources, model, generate, translate):
    texts = column(generate("--nbest 5"), "D")
    assert all(len(set(texts[i : i + 5])) == 5 for i in range(0, 60, 5))
    listed = [line.split("\t") for line in translate("--nbest 5")]
    assert [(int(i), text) for i, _, text in listed] == [(i // 5, t) for i, t in enumerate(texts)]
    records = [json.loads(line) for line in translate("--nbest 5 --format json")]
    assert [item["text"] for record in records for item in record] == texts
    first = model.nbest(sources[0], 5, max_len_b=40)
    assert [result.text for result in first] == texts[:5]
    short = "--distinct-shapes --max-len-b 6"
    listed = [line.split("\t") for line in translate(short, "--format tree")]
    shapes = {(i, top_phrases(fairseq_syntax.parse_tree(tree))) for i, _, tree in listed}
    assert len(shapes) == len(listed) == len(column(generate(short, "--nbest 5"), "D")) > 12


def test_mistakes_are_refused_before_decoding(
    corpus, tree_data, model, generate, interactive, translate, tmp_path
):
    bad, short = save(tmp_path / "bad", [*TEMPLATES[:11], "(S (NQ))"]), save(tmp_path / "two", "  ")
    the = save(tmp_path / "the", ["The"] * 12)
    for flags, message in [
        (["--templates", bad], "bad, line 12: column 4: the model has no label 'NQ'"),
        (["--template '(S'"], "--template, column 1: this bracket is never closed"),
        (["--prefixes", save(tmp_path / "long", "A" * 13)], "long has 13 lines, but .* has 12"),
        (["--templates", short], "two has 2 lines, but .* has 12 sentences"),
        (["--template (NP) --translations", short], "--template and --translations exclude each"),
        (["--template (NP) --like Hi"], "--template and --like exclude each other"),
        (["--like 'The dog runs.'"], "--like, it needs a constituency parser"),
        (["--template-depth 2"], "--template-depth needs a template"),
        (["--template '(S A (VP))' --prefixes", the], "the, line 1: the template and the prefix"),
    ]:
        with pytest.raises(InputError, match=message):
            generate(*flags)
        with pytest.raises(SystemExit, match=message):
            translate(*flags)
    with pytest.raises(InputError, match="--constraints needs terms"):
        generate("--constraints")
    with pytest.raises(InputError, match="cannot also take --prefix-size"):
        generate("--template (NP) --prefix-size 1")
    for flags in (["--templates", short], ["--prefix-size 2"]):
        with pytest.raises(InputError, match="fairseq-generate only"):
            interactive(corpus / "test.de", *flags)
    with pytest.raises(InputError, match=r"template\[1\], column 1"):
        model.translate(["Ein Hund.", "Ein Hund."], template=["", "(Q)"])
    with pytest.raises(InputError, match="--template needs a tree model"):
        commands.generate(tree_data, train(tree_data, tmp_path, TRANSFORMER), "--template (NP)")
