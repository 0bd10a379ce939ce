"""Templates, prefixes, given translations and distinct lists, against exhaustive search."""

import math
import random
import re
from collections import defaultdict

import nltk
import pytest
import torch
from fairseq.token_generation_constraints import pack_constraints
from reference_decoder import Node, Reference, all_forests
from tiny_trees import (
    EOS,
    SWITCHES,
    UNK,
    WITH_PRIOR,
    fits_template,
    make_model,
    make_sample,
    make_task,
    make_transformer,
    random_sources,
)

from fairseq_syntax import InputError
from fairseq_syntax.data.tree_vocabulary import CONTINUES
from fairseq_syntax.generation.beam import best_of_groups
from fairseq_syntax.generation.generator import TreeSequenceGenerator
from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.steering import Steering
from fairseq_syntax.syntax.template import fits, parse_template, top_phrases

TASK, SMALL_TASK = make_task(), make_task(words=2, phrases=("NP",))
SOURCES = random_sources(random.Random(0), TASK, 5)
SOURCE = torch.tensor([4, UNK, EOS])
MODELS = {
    "plain": lambda: [make_model(TASK, SWITCHES[0], seed=2)],
    "sync": lambda: [make_model(TASK, SWITCHES[-1], seed=2)],
    "transformer": lambda: [make_transformer(TASK)],
    "pre-norm": lambda: [
        make_transformer(
            TASK, decoder_normalize_before=True, decoder_learned_pos=True, layernorm_embedding=True
        )
    ],
    "prior": lambda: [make_model(TASK, WITH_PRIOR, seed=2)],
    "mixed": lambda: [make_transformer(TASK), *(make_model(TASK, SWITCHES[i]) for i in (0, -1))],
}
SEARCHES = {
    "greedy": {"beam": 1},
    "beam": {"beam": 3},
    "sampling": {"beam": 3, "sampling": True},
}


def decode(models, steering=None, sources=SOURCES, task=TASK, trees=None, terms=None, **options):
    options = SearchOptions(**{"max_len_b": 9, "max_tree_depth": 5} | options)
    sample = make_sample(sources, trees) | ({"steering": steering} if steering else {})
    packed = terms and pack_constraints([[*map(torch.tensor, own)] for own in terms])
    generator = TreeSequenceGenerator(models, task.tree_vocabulary, options)
    return generator.generate(models, sample, constraints=packed)


def template(text, task=TASK):
    return Steering.from_template(text, task.vocabularies)


def rows(hypothesis):
    nodes = hypothesis["nodes"]
    return torch.stack([nodes.depth, nodes.label, nodes.tag.where(nodes.is_leaf, -1)], 1).tolist()


def random_template(rng, depth=3):
    def child():
        word, phrase = f"w{rng.randrange(9)}", rng.choice(["NP", "VP", "S"])
        inside = random_template(rng, depth - 1) if depth > 1 else ""
        return rng.choice(
            [word, f"(VB {word})", f"({phrase})", f"({phrase} {inside})", "(VB)", "(*)"]
        )

    return " ".join(child() for _ in range(rng.randint(1, 3)))


@pytest.fixture(scope="module")
def small():
    """A model, and the log-probability of every tree with up to 3 leaves and 2 levels."""
    model = make_model(SMALL_TASK, SWITCHES[-1], seed=3)
    with torch.no_grad():
        reference = Reference(model, SOURCE, EOS)
        forests = (f for size in (1, 2, 3) for f in all_forests(size, 2, [4, 5], [0]))
        trees = [Node(children=forest) for forest in forests]
        return model, {tuple(tree.rows()): reference.log_prob(tree) for tree in trees}


def search_exhaustively(model, steering, **options):
    """Without <unk> and the phrase X, which `small` leaves out."""
    limits = {"beam": 3000, "max_len_b": 3, "max_tree_depth": 2, "unnormalized": True} | options
    (found,) = decode([model], [steering], [SOURCE], SMALL_TASK, unkpen=math.inf, **limits)
    return [h for h in found if all(n.label != "X" for n in h["tree"].nodes)]


def leaves(tree):
    return [label for _, label, tag in tree if tag >= 0]


@pytest.mark.parametrize(
    ("steering", "allows"),
    [
        (Steering(leaves=(5,)), lambda tree: leaves(tree)[0] == 5),
        (Steering(leaves=(5, 4)), lambda tree: leaves(tree)[:2] == [5, 4]),
        (Steering(leaves=(4, 4, 5), is_complete=True), lambda tree: leaves(tree) == [4, 4, 5]),
        (Steering(leaves=(4, 5), is_complete=True), lambda tree: leaves(tree) == [4, 5]),
        (
            template("(ROOT (NP) w1)", SMALL_TASK),
            lambda tree: [row for row in tree if row[0] == 1] == [(1, 0, -1), (1, 5, 1)],
        ),
    ],
)
def test_an_unpruned_steered_beam_finds_just_the_allowed_trees(small, steering, allows):
    model, trees = small
    found = {
        tuple((depth, label, min(tag, 1)) for depth, label, tag in rows(h)): h["score"].item()
        for h in search_exhaustively(model, steering)
    }
    assert len(found) > 3
    assert found == pytest.approx({t: p for t, p in trees.items() if allows(t)}, abs=1e-4)


def as_tree(tree):
    return SMALL_TASK.tree_vocabulary.decode(tree)


def assert_finds_just(small, allows, steering, **options):
    model, trees = small
    found = [
        (tuple((depth, label, min(tag, 1)) for depth, label, tag in rows(h)), h["score"].item())
        for h in search_exhaustively(model, steering, **options)
    ]
    expected = {tree: log_prob for tree, log_prob in trees.items() if allows(tree)}
    assert 0 < len(found) == len(expected) < len(trees)
    assert dict(found) == pytest.approx(expected, abs=1e-4)


WILD = ["(*) w1", "(NP w0 (*)) (*)", "(*) (NP) (*)", "(*) w0 (*) w0 (*)", "(NP (*) w1) (*) (NP)"]


@pytest.mark.parametrize("text", WILD)
@pytest.mark.parametrize("fewest", [1, 3])
def test_an_unpruned_beam_finds_each_tree_that_fits_a_wildcard_once(small, text, fewest):
    def allows(tree):
        return fits_template(as_tree(tree), text) and len(leaves(tree)) >= fewest

    assert_finds_just(small, allows, template(f"(ROOT {text})", SMALL_TASK), min_len=fewest)


@pytest.mark.parametrize("text", WILD)
def test_a_finished_tree_is_held_against_a_template_as_the_reference_holds_it(small, text):
    nodes = template(f"(ROOT {text})", SMALL_TASK).template
    verdicts = [(fits(t, nodes), fits_template(t, text)) for t in map(as_tree, small[1])]
    assert {*verdicts} == {(True, True), (False, False)}


@pytest.mark.parametrize("text", ["(*) w1", "(NP) w1", "(NP w0 (*)) (*)"])
def test_a_template_with_a_prefix_allows_the_trees_that_have_both(small, text):
    def allows(tree):
        return (
            fits_template(as_tree(tree), text) and leaves(tree)[0] == 4 and len(leaves(tree)) <= 3
        )

    steering = template(f"(ROOT {text})", SMALL_TASK).with_prefix(Steering(leaves=(4,)))
    assert_finds_just(small, allows, steering)


@pytest.mark.parametrize("search", SEARCHES)
def test_a_hole_stays_open_until_the_prefix_lets_the_next_word_follow(search):
    text, prefix = "(S (NP) w1 w2 (VP) w3)", Steering(leaves=(4, 5, 4, 5, 6, 8))
    steering = [template(text).with_prefix(prefix)] * 5
    for found in decode(MODELS["sync"](), steering, **SEARCHES[search]):
        assert all(fits_template(h["tree"], text) for h in found)
        assert all(tuple(h["tokens"][:6].tolist()) == prefix.leaves for h in found)


@pytest.mark.parametrize("beam", [1, 3])
def test_a_tag_hole_takes_one_word_of_a_prefix(beam):
    prefix, text = Steering(leaves=(4, 5, 6)), "(S (NN) (VP))"
    for found in decode(MODELS["sync"](), [template(text).with_prefix(prefix)] * 5, beam=beam):
        assert all(fits_template(h["tree"], text) for h in found)
    with pytest.raises(InputError, match="no tree was found that has all"):
        decode(MODELS["sync"](), [template("(S (NN) (VB))").with_prefix(prefix)] * 5, beam=beam)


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
    (found,) = decode([model], steering, [SOURCE], task, beam=50, **limits)
    assert all(fits_template(h["tree"], "(S (VB) w1)") for h in found)
    assert {len(h["tokens"]) for h in found} == {3, 4}


@pytest.mark.parametrize("size", [1, 2])
def test_an_unpruned_beam_blocks_just_the_repeated_ngrams(small, size):
    def allows(tree):
        grams = [*nltk.ngrams(leaves(tree), size)]
        return len(grams) == len({*grams})

    assert_finds_just(small, allows, Steering(), no_repeat_ngram_size=size)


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


@pytest.mark.parametrize("order", ["ordered", "unordered"])
@pytest.mark.parametrize("terms", [[[5]], [[5], [4]], [[4, 5]]])
def test_an_unpruned_beam_finds_just_the_trees_with_the_terms(small, terms, order):
    def allows(tree):
        return has_terms(leaves(tree), terms, order == "ordered")

    assert_finds_just(small, allows, Steering(), terms=[terms], constraints=order, beam=700)


@pytest.mark.parametrize("order", ["ordered", "unordered"])
@pytest.mark.parametrize("options", [{"beam": 1}, {"max_len_b": 2}, {"distinct_sentences": True}])
def test_a_narrow_beam_holds_the_terms_alone_and_in_a_batch(options, order):
    terms = [[[7, 8], [7, 9, 9]], [], [[12]], [[4], [5], [6]], [[8, 8, 4]]]
    steering = [Steering(), Steering(), Steering(leaves=(5,)), template("(S (NP) w7)"), Steering()]
    models, options = MODELS["sync"](), options | {"constraints": order}
    results = decode(models, steering, terms=terms, **options)
    for source, given, own, found in zip(SOURCES, steering, terms, results):
        assert all(has_terms(h["tokens"].tolist(), own, order == "ordered") for h in found)
        (alone,) = decode(models, [given], [source], terms=[own], **options)
        assert [h["tree"] for h in alone] == [h["tree"] for h in found]


def test_an_unpruned_list_of_shapes_has_the_best_tree_of_each():
    options = {"beam": 700, "max_len_b": 2, "max_tree_depth": 2}
    given = [Steering(leaves=(4, 5), is_complete=True)]
    model = make_model(SMALL_TASK, SWITCHES[-1], seed=3)
    (trees,) = decode([model], given, [SOURCE], SMALL_TASK, **options)
    (listed,) = decode([model], given, [SOURCE], SMALL_TASK, distinct_shapes=True, **options)
    best = {}
    for hypothesis in trees:
        best.setdefault(top_phrases(hypothesis["tree"]), hypothesis["tree"])
    assert len(trees) > len(best) > 5 and [h["tree"] for h in listed] == [*best.values()]


@pytest.mark.parametrize("kind", ["sync", "transformer"])
def test_a_list_of_shapes_repeats_no_shape_and_no_sentence(kind):
    for found in decode(MODELS[kind](), beam=3, min_len=3, distinct_shapes=True):
        assert len({top_phrases(h["tree"]) for h in found}) == len(found) > 1
        assert len({h["text"] for h in found}) == len(found)


@pytest.mark.parametrize("evenly", [True, False])
@pytest.mark.parametrize("seed", range(10))
def test_groups_share_a_beam_as_the_reference_deals_it_out(seed, evenly):
    rng = random.Random(seed)
    items = [(rng.choice([-math.inf, rng.random()]), rng.randrange(5)) for _ in range(20)]
    lists = defaultdict(list)
    for score, group in sorted(items, reverse=True):
        lists[group] += [score] * (score > -math.inf)
    leading = [own for own in lists.values() if own][:3]
    dealt = sorted(
        (rank * (1 if evenly else place), -score)
        for place, own in enumerate(leading, 1)
        for rank, score in enumerate(own)
    )[:6]
    scores, groups = (torch.tensor([column]) for column in zip(*items))
    kept, columns, floor = best_of_groups(scores, groups, 3, 6, evenly)
    assert kept[kept.isfinite()].tolist() == pytest.approx([-score for _, score in dealt])
    assert scores.gather(1, columns)[kept.isfinite()].equal(kept[kept.isfinite()])
    assert floor.item() == pytest.approx(leading[2][0] if len(leading) == 3 else -math.inf)


def test_distinct_sentences_sum_the_probabilities_of_their_trees():
    model = make_model(SMALL_TASK, SWITCHES[-1], seed=3)
    options = {"beam": 3000, "max_len_b": 2, "max_tree_depth": 2, "lenpen": 0.5}
    (trees,) = decode([model], None, [SOURCE], SMALL_TASK, **options)
    (merged,) = decode([model], None, [SOURCE], SMALL_TASK, distinct_sentences=True, **options)
    by_text = defaultdict(list)
    for tree in trees:
        by_text[tree["text"]].append(tree)
    assert len(trees) > 5 * len(merged) and len(merged) == len(by_text) == 12
    for hypothesis in merged:
        alike = by_text[hypothesis["text"]]
        total = math.log(sum(math.exp(h["positional_scores"].sum()) for h in alike))
        assert hypothesis["tree"] == alike[0]["tree"]
        assert hypothesis["positional_scores"].sum() == pytest.approx(total, abs=1e-4)
        assert hypothesis["score"] == pytest.approx(total / len(alike[0]["tokens"]) ** 0.5, 1e-4)


@pytest.mark.parametrize("kind", ["sync", "transformer"])
def test_a_distinct_beam_is_as_wide_in_sentences_as_asked(kind):
    for found in decode(MODELS[kind](), beam=4, distinct_sentences=True, unkpen=math.inf):
        assert len({h["text"] for h in found}) == len(found) == 4


@pytest.mark.parametrize(
    "steering",
    [Steering(leaves=(7, 8, 9), is_complete=True), Steering(leaves=(7, 8, 9))],
    ids=["translation", "prefix"],
)
def test_a_distinct_beam_over_given_words_stops_opening_hopeless_phrases(steering):
    (model,), looks = MODELS["sync"](), []
    model.decoder.attention.register_forward_hook(lambda *_: looks.append(1))
    limits = {"max_len_b": 3, "max_tree_depth": 64}
    decode([model], [steering] * 5, beam=3, distinct_sentences=True, **limits)
    assert len(looks) < 64


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("kind", MODELS)
def test_steered_trees_fit_and_score_as_when_teacher_forced(kind, search):
    models, rng = MODELS[kind](), random.Random(kind + search)
    texts = [f"(S {random_template(rng)})" for _ in range(2)]
    steering = [
        *map(template, texts),
        Steering(leaves=(7, 8)),
        Steering(),
        Steering((), (6,) * 11, True),
    ]
    results = decode(models, steering, **SEARCHES[search])
    for text, found in zip(texts, results):
        assert all(fits_template(h["tree"], text) for h in found), text
    assert all(h["tokens"][:2].tolist() == [7, 8] for h in results[2])
    assert all(h["tokens"].tolist() == [6] * 11 + [EOS] for h in results[4])
    forced = decode(models, trees=[rows(found[0]) for found in results], score_reference=True)
    for (reference,), (best, *_) in zip(forced, results):
        torch.testing.assert_close(
            best["positional_scores"], reference["positional_scores"], atol=1e-4, rtol=1e-4
        )
    if search != "sampling":
        for source, one, found in zip(SOURCES, steering, results):
            (alone,) = decode(models, [one], [source], **SEARCHES[search])
            assert [h["tree"] for h in alone] == [h["tree"] for h in found]


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize(("fewest", "most", "length"), [(7, 7, 7), (1, 4, 4), (1, 2, 4)])
def test_holes_share_the_length_that_the_template_leaves(search, fewest, most, length):
    text = "(S (NP) w1 (VP) w2)"
    limits = {"min_len": fewest, "max_len_b": most}
    for found in decode(MODELS["sync"](), [template(text)] * 5, **limits, **SEARCHES[search]):
        assert all(len(h["tokens"]) == length + 1 for h in found)
        assert all(fits_template(h["tree"], text) for h in found)


def test_a_given_translation_keeps_its_unknown_words_and_an_empty_one_its_place():
    texts = ["w1 Zoë (w2)", "", "w3"]
    steering = [Steering.from_text(text, TASK.vocabularies, is_complete=True) for text in texts]
    best = [found[0] for found in decode(MODELS["sync"](), steering, SOURCES[:3])]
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


def test_the_spellings_of_one_template_agree():
    spellings = ["(ROOT (S (NP) w1))", "( (S(NP)w1) )", "(TOP\t( S ( NP ) w1 ) ) ", "(S (NP) w1)"]
    assert len({template(text) for text in spellings}) == 1
    assert template(" ") == template("(ROOT)") == Steering()


def test_a_mutated_template_gives_nodes_or_our_own_error():
    rng, outcomes = random.Random(0), set()
    for _ in range(300):
        text = list(f"(S {random_template(rng)})")
        text[rng.randrange(len(text))] = rng.choice(["", "(", ")", " ", '"', "-LRB-"])
        try:
            outcomes.add(bool(parse_template("".join(text), ["NP", "VP", "S"], ["VB"])))
        except InputError as error:
            outcomes.add(str(error)[:6])
    assert outcomes == {True, "column"}
