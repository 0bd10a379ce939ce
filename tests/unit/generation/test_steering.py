"""Templates, prefixes, given translations and distinct lists, against exhaustive search."""

import math
import random
import re
from dataclasses import replace

import nltk
import pytest
import torch
from support.tiny.search import (
    MODELS,
    SEARCHES,
    SMALL_TASK,
    SOURCE,
    SOURCES,
    SYNC,
    TASK,
    UNPRUNED,
    assert_finds_just,
    decode,
    leaves,
    outputs,
    rows,
    small,
)
from support.tiny.trees import (
    ATTENTIVE,
    EOS,
    SWITCHES,
    fits_template,
    make_model,
    make_sample,
    make_task,
)

from fairseq_syntax import InputError, parse_tree
from fairseq_syntax.data.annotations.tree_vocabulary import CONTINUES
from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.steering.fronting import Fronting, keeps_to_flags
from fairseq_syntax.generation.steering.steering import Steering
from fairseq_syntax.syntax.template import fits, top_phrases


def template(text, task=TASK):
    return Steering.from_template(text, task.vocabularies)


def random_template(rng, depth=3):
    def child():
        word, phrase = f"w{rng.randrange(9)}", rng.choice(["NP", "VP", "S"])
        inside = random_template(rng, depth - 1) if depth > 1 else ""
        return rng.choice(
            [word, f"(VB {word})", f"({phrase})", f"({phrase} {inside})", "(VB)", "(*)"]
        )

    return " ".join(child() for _ in range(rng.randint(1, 3)))


def assert_allows_just(allows, steering, count_once=True, **options):
    options = UNPRUNED | {"nbest": 1 if steering.is_complete else 20} | options
    for model, trees in (small(SYNC), small(ATTENTIVE)):
        allowed = {tree: log_prob for tree, log_prob in trees.items() if allows(tree)}
        assert 0 < len(allowed) < len(trees)
        (found,) = decode([model], [steering], [SOURCE], SMALL_TASK, **options)
        assert_finds_just(allowed, found, count_once)


@pytest.fixture(params=["sync", "attentive"])
def models(request):
    """One that promises its siblings, and one that decides on them late."""
    return MODELS[request.param]()


@pytest.mark.parametrize(
    ("steering", "allows"),
    [
        (Steering(leaves=(5,)), lambda tree: leaves(tree)[0] == 5),
        (Steering(leaves=(5, 4)), lambda tree: leaves(tree)[:2] == (5, 4)),
        (Steering(leaves=(4, 4, 5), is_complete=True), lambda tree: leaves(tree) == (4, 4, 5)),
        (Steering(leaves=(4, 5), is_complete=True), lambda tree: leaves(tree) == (4, 5)),
        (template("(ROOT (NP) w1)", SMALL_TASK), lambda t: fits_template(as_tree(t), "(NP) w1")),
    ],
)
def test_an_unpruned_steered_beam_sums_over_just_the_allowed_trees(steering, allows):
    assert_allows_just(allows, steering)


def as_tree(tree):
    return SMALL_TASK.tree_vocabulary.decode(tree)


WILD = ["(*) w1", "(NP w0 (*)) (*)", "(*) (NP) (*)", "(*) w0 (*) w0 (*)", "(NP (*) w1) (*) (NP)"]


@pytest.mark.parametrize("text", WILD)
@pytest.mark.parametrize("fewest", [1, 3])
def test_an_unpruned_beam_finds_each_sentence_that_fits_a_wildcard(text, fewest):
    def allows(tree):
        return fits_template(as_tree(tree), text) and len(leaves(tree)) >= fewest

    # A tree counts once for each way in which it fits.
    is_unambiguous = text in ("(*) w1", "(NP w0 (*)) (*)")
    assert_allows_just(
        allows, template(f"(ROOT {text})", SMALL_TASK), is_unambiguous, min_len=fewest
    )


@pytest.mark.parametrize("text", WILD)
def test_a_finished_tree_is_held_against_a_template_as_the_reference_holds_it(text):
    nodes = template(f"(ROOT {text})", SMALL_TASK).template
    verdicts = [(fits(t, nodes), fits_template(t, text)) for t in map(as_tree, small()[1])]
    assert {*verdicts} == {(True, True), (False, False)}


@pytest.mark.parametrize("text", ["(*) w1", "(NP) w1", "(NP w0 (*)) (*)"])
def test_a_template_with_a_prefix_allows_the_trees_that_have_both(text):
    def allows(tree):
        return fits_template(as_tree(tree), text) and leaves(tree)[0] == 4

    steering = template(f"(ROOT {text})", SMALL_TASK).with_prefix(Steering(leaves=(4,)))
    assert_allows_just(allows, steering)


@pytest.mark.parametrize("search", SEARCHES)
def test_a_hole_stays_open_until_the_prefix_lets_the_next_word_follow(models, search):
    text, prefix = "(S (NP) w1 w2 (VP) w3)", Steering(leaves=(4, 5, 4, 5, 6, 8))
    steering = [template(text).with_prefix(prefix)] * 5
    for found in decode(models, steering, **SEARCHES[search]):
        assert all(fits_template(h["tree"], text) for h in found)
        assert all(tuple(h["tokens"][:6].tolist()) == prefix.leaves for h in found)


@pytest.mark.parametrize("beam", [1, 3])
def test_a_tag_hole_takes_one_word_of_a_prefix(models, beam):
    prefix, text = Steering(leaves=(4, 5, 6)), "(S (NN) (VP))"
    for found in decode(models, [template(text).with_prefix(prefix)] * 5, beam=beam):
        assert all(fits_template(h["tree"], text) for h in found)
    assert not any(decode(models, [template("(S (NN) (VB))").with_prefix(prefix)] * 5, beam=beam))


@pytest.mark.parametrize("text", ["(S w1 (VP))", "(S (NP w0) w2 (VP))", "(S w0)"])
def test_a_prefix_that_contradicts_the_template_is_refused(text):
    with pytest.raises(InputError, match="begin with different words"):
        template(text).with_prefix(Steering(leaves=(4, 5)))


@pytest.mark.parametrize("search", SEARCHES)
def test_a_tag_hole_takes_a_word_that_the_model_gives_that_tag(search):
    (model,), verb = MODELS["sync"](), TASK.tree_vocabulary.tags.index("VB")
    tags = model.decoder.head.tags
    tags.weight.data[verb, 4:] = 3 * model.decoder.embed_words.weight.data[7]
    tags.bias.data[CONTINUES] = -1e3

    def shares(text):
        results = decode([model], [template(text)] * 5, unkpen=math.inf, **SEARCHES[search])
        assert all(fits_template(h["tree"], text) for found in results for h in found)
        for source, (best, *_) in zip(SOURCES, results):
            sample = make_sample([source], [rows(best)])
            features = model(sample["net_input"], sample["trees"]).features[1:2]
            word = model.decoder.embed_words(best["tokens"][:1])
            yield model.decoder.head.tag(features, word).softmax(dim=1)[0, verb].item()

    assert min(shares("(S (VB) (NP))")) > 0.5 > max(shares("(S (NN) (NP))"))


def test_a_tag_hole_may_take_a_word_of_several_pieces():
    task = make_task(words=2)
    task.target_dictionary.add_symbol("ed")
    model = make_model(task, SWITCHES[-1])
    model.decoder.head.tags.bias.data[CONTINUES] = 0
    steering, limits = [template("(S (VB) w1)", task)], {"max_len_b": 3, "unkpen": math.inf}
    (found,) = decode([model], steering, [SOURCE], task, beam=6, nbest=6, tree_beam=20, **limits)
    assert all(fits_template(h["tree"], "(S (VB) w1)") for h in found)
    assert {len(h["tokens"]) for h in found} == {3, 4}


@pytest.mark.parametrize("size", [1, 2])
def test_an_unpruned_beam_blocks_just_the_repeated_ngrams(size):
    def allows(tree):
        grams = [*nltk.ngrams(leaves(tree), size)]
        return len(grams) == len({*grams})

    assert_allows_just(allows, Steering(), no_repeat_ngram_size=size)


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("kind", ["plain", "transformer"])
def test_no_search_repeats_a_blocked_ngram(kind, search):
    def repeats(**options):
        results = decode(MODELS[kind](), min_len=9, **SEARCHES[search], **options)
        grams = ([*nltk.ngrams(h["tokens"].tolist(), 2)] for found in results for h in found)
        return any(len(own) > len({*own}) for own in grams)

    assert repeats() and not repeats(no_repeat_ngram_size=2)


def has_terms(tokens, terms, in_order):
    text, terms = (f" {' '.join(map(str, tokens))} ", [" ".join(map(str, t)) for t in terms])
    if in_order:
        return bool(re.search(".*".join(rf"\b{term}\b" for term in terms), text))
    return all(f" {term} " in text for term in terms)


@pytest.mark.parametrize(
    ("terms", "order"),
    [([[5]], "ordered"), ([[5], [4]], "ordered"), ([[5], [4]], "unordered"), ([[4, 5]], "ordered")],
)
def test_an_unpruned_beam_finds_just_the_trees_with_the_terms(terms, order):
    def allows(tree):
        return has_terms(leaves(tree), terms, order == "ordered")

    assert_allows_just(allows, Steering(), terms=[terms], constraints=order)


@pytest.mark.parametrize("order", ["ordered", "unordered"])
@pytest.mark.parametrize("options", [{"beam": 1}, {"max_len_b": 2}, {"beam": 3, "nbest": 3}])
def test_a_narrow_beam_holds_the_terms_alone_and_in_a_batch(models, options, order):
    terms = [[[7, 8], [7, 9, 9]], [], [[12]], [[4], [5], [6]], [[8, 8, 4]]]
    steering = [Steering(), Steering(), Steering(leaves=(5,)), template("(S (NP) w7)"), Steering()]
    options = options | {"constraints": order}
    results = decode(models, steering, terms=terms, **options)
    for source, given, own, found in zip(SOURCES, steering, terms, results):
        assert all(has_terms(h["tokens"].tolist(), own, order == "ordered") for h in found)
        (alone,) = decode(models, [given], [source], terms=[own], **options)
        assert [h["tree"] for h in alone] == [h["tree"] for h in found]


def test_an_unpruned_list_of_shapes_has_the_best_tree_of_each():
    options = {"beam": 700, "nbest": 700, "max_len_b": 2, "max_tree_depth": 2}
    given = [Steering(leaves=(4, 5), is_complete=True)]
    model = make_model(SMALL_TASK, SWITCHES[-1], seed=3)
    (trees,) = decode([model], given, [SOURCE], SMALL_TASK, **options)
    (listed,) = decode([model], given, [SOURCE], SMALL_TASK, distinct_shapes=True, **options)
    best = {}
    for hypothesis in trees:
        best.setdefault(top_phrases(hypothesis["tree"]), hypothesis["tree"])
    assert len(trees) > len(best) > 5 and [h["tree"] for h in listed] == [*best.values()]


@pytest.mark.parametrize("kind", ["sync", "attentive", "transformer"])
def test_a_list_repeats_no_sentence_and_if_asked_no_shape(kind):
    for found in decode(MODELS[kind](), beam=3, min_len=3, distinct_shapes=True):
        assert len({top_phrases(h["tree"]) for h in found}) == len(found) > 1
        assert len({h["text"] for h in found}) == len(found)
    for found in decode(MODELS[kind](), beam=4, nbest=4, unkpen=math.inf):
        assert len({h["text"] for h in found}) == len(found) == 4


@pytest.mark.parametrize("is_complete", [True, False])
def test_a_search_over_given_words_stops_opening_hopeless_phrases(is_complete):
    (model,), looks = MODELS["sync"](), []
    model.decoder.attention.register_forward_hook(lambda *_: looks.append(1))
    limits = {"max_len_b": 3, "max_tree_depth": 64}
    decode([model], [Steering((), (7, 8, 9), is_complete)] * 5, beam=3, **limits)
    assert len(looks) < 64


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("kind", MODELS)
def test_steered_trees_fit_alone_and_in_a_batch(kind, search):
    models, rng = MODELS[kind](), random.Random(kind + search)
    texts = [f"(S {random_template(rng)})" for _ in range(2)]
    given = Steering(leaves=(7, 8)), Steering(), Steering((), (6,) * 11, True)
    steering = [*map(template, texts), *given]
    results = decode(models, steering, **SEARCHES[search])
    for text, found in zip(texts, results):
        assert all(fits_template(h["tree"], text) for h in found), text
    assert all(h["tokens"][:2].tolist() == [7, 8] for h in results[2])
    assert all(h["tokens"].tolist() == [6] * 11 + [EOS] for h in results[4])
    if search != "sampling":
        for source, one, found in zip(SOURCES, steering, results):
            assert outputs(decode(models, [one], [source], **SEARCHES[search])) == outputs([found])


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize(("fewest", "most", "length"), [(7, 7, 7), (1, 4, 4), (1, 2, 4)])
def test_holes_share_the_length_that_the_template_leaves(models, search, fewest, most, length):
    text = "(S (NP) w1 (VP) w2)"
    limits = {"min_len": fewest, "max_len_b": most}
    for found in decode(models, [template(text)] * 5, **limits, **SEARCHES[search]):
        assert all(len(h["tokens"]) == length + 1 for h in found)
        assert all(fits_template(h["tree"], text) for h in found)


def test_a_given_translation_keeps_its_unknown_words_and_an_empty_one_its_place(models):
    texts = ["w1 Zoë (w2)", "", "w3"]
    steering = [Steering.from_text(text, TASK.vocabularies, is_complete=True) for text in texts]
    best = [found[0] for found in decode(models, steering, SOURCES[:3])]
    assert [h["text"] for h in best] == texts
    assert [h["tree"].words for h in best] == [["w1", "Zoë", "(", "w2", ")"], [], ["w3"]]
    assert [math.isfinite(h["score"]) for h in best] == [True, False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(S (NP) (VP)", "column 1: this bracket is never closed"),
        ("(S (NP)))", r"column 9: expected '\(', found '\)'"),
        ("S (NP)", r"column 1: expected '\(', found 'S'"),
        ("(S (NP) (PQ))", "column 9: the model has no label 'PQ'; its phrases are NP S VP X"),
        ("(S ())", "column 4: expected a label"),
        ("(S (* w1))", r"column 4: the wildcard \(\*\) cannot hold anything"),
        ("(S * w1)", r"cannot spell '\*'; the wildcard is \(\*\)"),
        ("(S (NN w1 w2))", "column 4: NN is a tag"),
        ("(S (ROOT))", "column 4: the model has no label 'ROOT'"),
        ("(S (NP) zebra)", "cannot spell 'zebra'"),
        ("(S " * 10_000, "deeper than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_template_is_refused_with_its_place(text, message):
    with pytest.raises(InputError, match=message):
        template(text)


def test_a_phrase_is_fronted_from_each_place_that_it_can_leave():
    task = make_task(words=0, phrases=("NP", "PP", "S", "VP"))
    for word in ("Am", "am", "Bach", "Er", "er", "liegt", "mit", "Mit", "ihr", "nah"):
        task.target_dictionary.add_symbol(f"▁{word}")
    task.target_dictionary.add_symbol(",")
    trees = replace(task.tree_vocabulary)
    vocabularies = replace(task.vocabularies, trees=trees)
    fronting = Fronting.of(Steering.from_template("(S (PP) , (NP) (VP))", vocabularies))
    assert fronting.plain.steps == Steering.from_template("(S (NP) (VP))", vocabularies).steps
    plain = parse_tree(
        "(S (NP (NN Er)) (VP (VB liegt) (PP (NN am) (NN Bach)) (NP (PP (NN nah))) "
        "(PP (NN mit) (NN ihr))))"
    )
    sketches = fronting.edits(plain, " ".join(plain.words), trees)
    assert [trees.text.text(x[x[:, 1] > 0, 2].tolist()) for x in sketches] == [
        *("Am Bach, Er liegt nah mit ihr", "Am Bach, er liegt nah mit ihr"),
        *("Mit ihr, Er liegt am Bach nah", "Mit ihr, er liegt am Bach nah"),
    ]
    plain = parse_tree("(S (NP (DT Er)) (VP (VB liegt) (PP (NN am) (NN Bach))))")
    (only,) = fronting.edits(plain, " ".join(plain.words), trees)
    assert trees.text.text(only[only[:, 1] > 0, 2].tolist()) == "Am Bach, er liegt"


@pytest.mark.parametrize(
    "text", ["", "(NP)", "(S (NP))", "(S (NP w1) (VP))", "(S (*) (VP))", "(S (NP) w1)"]
)
def test_only_a_first_hole_with_more_phrases_after_it_is_fronted(text):
    assert Fronting.of(template(text)) is None


@pytest.mark.parametrize(
    ("options", "is_allowed"),
    [
        ({"max_len_b": 3, "min_len": 3, "max_tree_depth": 2, "no_repeat_ngram_size": 2}, True),
        ({"max_len_b": 2}, False),
        ({"match_source_len": True}, False),
        ({"max_tree_depth": 1}, False),
        ({"no_repeat_ngram_size": 1}, False),
    ],
)
def test_an_edit_keeps_to_the_rules_of_the_search(options, is_allowed):
    sketch = torch.tensor([[1, 0, 0, -1, 0], [2, 1, 4, 1, 0], [2, 1, 5, 1, 0], [2, 1, 4, 1, 0]])
    assert keeps_to_flags(sketch, torch.tensor(9), SearchOptions(**options)) == is_allowed


def test_the_spellings_of_one_template_agree():
    spellings = ["(ROOT (S (NP) w1))", "( (S(NP)w1) )", "(TOP\t( S ( NP ) w1 ) ) ", "(S (NP) w1)"]
    assert len({template(text) for text in spellings}) == 1
    assert template(parse_tree("(S (NP (NN w0)) (VB w1))")) == template("(S (NP (NN w0)) (VB w1))")
    with pytest.raises(InputError, match="the model has no label 'PQ'"):
        template(parse_tree("(S (PQ (NN w0)))"))
    assert template(" ") == template("(ROOT)") == Steering()
