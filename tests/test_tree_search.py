"""Every search against the reference, and against each other."""

import copy
import random
from argparse import Namespace
from collections import Counter
from dataclasses import fields
from functools import partial

import nltk
import pytest
import torch
from fairseq.dataclass.configs import GenerationConfig
from reference_decoder import Node, Reference, all_forests
from tiny_trees import (
    EOS,
    SWITCHES,
    UNK,
    WITH_PRIOR,
    make_model,
    make_sample,
    make_task,
    random_sources,
    random_tree,
)

from fairseq_syntax import InputError
from fairseq_syntax.criterions.tree_cross_entropy import TreeCrossEntropy
from fairseq_syntax.data.tree_vocabulary import CONTINUES
from fairseq_syntax.generation.ensemble import Ensemble
from fairseq_syntax.generation.generator import TreeSequenceGenerator
from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.retries import with_retries
from fairseq_syntax.generation.steering import IDLE, Steering
from fairseq_syntax.modules.tree_decoder import TreeDecoder

PLAIN, SYNC = SWITCHES[0], SWITCHES[-1]
SEARCHES = {
    "greedy": {"beam": 1},
    "left to right": {"beam": 1, "tree_order": "left-to-right"},
    "beam": {"beam": 3},
    "sampling": {"beam": 3, "sampling": True},
}
TASK = make_task()
SOURCES = random_sources(random.Random(0), TASK, 5)


def decode(models, sources=SOURCES, task=TASK, trees=None, **options):
    options = SearchOptions(**{"max_len_b": 9, "max_tree_depth": 5} | options)
    generator = TreeSequenceGenerator(models, task.tree_vocabulary, options)
    return generator.generate(models, make_sample(sources, trees))


def as_node(hypothesis, task=TASK):
    vocabulary, path = task.tree_vocabulary, [Node()]
    for depth, label, word in hypothesis["tree"].nodes:
        if word is None:
            node = Node(vocabulary.phrases.index(label))
        else:
            node = Node(vocabulary.words.index(f"▁{word}"), vocabulary.tags.index(label))
        path[depth - 1].children.append(node)
        path[depth:] = [node]
    return path[0]


def outputs(results):
    return [[(str(h["tree"]), round(h["score"].item(), 3)) for h in found] for found in results]


def assert_scores_are_the_references(model, sources, results, task=TASK):
    for source, found in zip(sources, results, strict=True):
        for h in found:
            log_prob = Reference(model, source, EOS).log_prob(as_node(h, task))
            assert h["positional_scores"].sum() == pytest.approx(log_prob, abs=1e-3)


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("switches", SWITCHES)
def test_a_decoded_score_is_the_teacher_forced_score(switches, search):
    model = make_model(TASK, switches, seed=2)
    results = decode([model], lenpen=0.6, unkpen=1e3, **SEARCHES[search])
    for source, found in zip(SOURCES, results):
        for h in found:
            log_prob = Reference(model, source, EOS).log_prob(as_node(h))
            assert h["score"] == pytest.approx(log_prob / len(h["tokens"]) ** 0.6, abs=1e-3)
            assert h["positional_scores"].sum() == pytest.approx(log_prob, abs=1e-3)
    trees = [as_node(found[0]).rows() for found in results]
    forced = decode([model], trees=trees, score_reference=True, lenpen=0.6)
    for (reference,), (best, *_) in zip(forced, results):
        assert reference["tree"] == best["tree"]
        torch.testing.assert_close(reference["positional_scores"], best["positional_scores"])


def test_a_search_after_any_weight_has_changed_equals_a_fresh_copys():
    model, sources = make_model(TASK, SYNC, seed=2), SOURCES[:2]
    options = SearchOptions(beam=8, min_len=3, max_len_b=4, max_tree_depth=3, unkpen=1e3)
    search = TreeSequenceGenerator([model], TASK.tree_vocabulary, options).generate
    search([model], make_sample(sources))
    for name, weight in model.decoder.state_dict().items():
        # As fairseq's optimisers do, between two rounds of --eval-bleu.
        weight.data += 0.1 * torch.randn_like(weight)
        results, fresh = search([model], make_sample(sources)), [copy.deepcopy(model)]
        assert outputs(results) == outputs(decode(fresh, sources, **vars(options))), name
    assert_scores_are_the_references(model, sources, results)


def test_a_search_with_a_large_vocabulary_equals_the_reference():
    task = make_task(words=33_000)
    model = make_model(task, SYNC, scale=0.2, hidden=128)
    results = decode([model], SOURCES[:1], task, beam=2, min_len=3, unkpen=1e3)
    assert_scores_are_the_references(model, SOURCES[:1], results, task)


def test_steps_taken_after_a_search_still_have_gradients_and_dropout():
    model, net_input = make_model(TASK, SYNC), make_sample(SOURCES)["net_input"]
    decode([model])

    def step():
        ensemble, words = Ensemble([model], 1.0), torch.arange(UNK, UNK + len(SOURCES))
        _, states, _ = ensemble.begin(net_input, EOS)
        return ensemble.next_sibling(torch.zeros_like(states), words, words > 0)

    with torch.enable_grad():
        step().sum().backward()
    assert model.decoder.embed_words.weight.grad.any()
    model.train()
    assert not torch.equal(step(), step())


def test_a_generator_that_has_searched_scores_references_with_the_weights_of_now():
    models = [make_model(TASK, SYNC)]
    options = SearchOptions(max_len_b=9, max_tree_depth=5, score_reference=True)
    generator = TreeSequenceGenerator(models, TASK.tree_vocabulary, options)
    generator.generate(models, make_sample(SOURCES) | {"target": torch.tensor([[4, EOS]] * 5)})
    models[0].decoder.head.words.bias.data[4] += 3
    trees = [[(1, 4, 1)]] * 5
    scored = generator.generate(models, make_sample(SOURCES, trees))
    expected = decode(models, trees=trees, score_reference=True)
    assert [h["score"] for (h,) in scored] == [h["score"] for (h,) in expected]


@pytest.mark.parametrize("switches", SWITCHES)
@pytest.mark.parametrize(("fewest", "most", "depth"), [(1, 3, 2), (2, 2, 3)])
def test_an_unpruned_beam_is_exhaustive_search(switches, fewest, most, depth):
    task = make_task(words=1, phrases=())
    model = make_model(task, switches, seed=3)
    source = torch.tensor([4, UNK, EOS])
    reference = Reference(model, source, EOS)
    expected = {}
    for size in range(fewest, most + 1):
        for forest in all_forests(size, depth, [UNK, 4], [0]):
            tree = Node(children=forest)
            expected[tuple(tree.shape())] = reference.log_prob(tree) / (size + 1)
    limits = {"min_len": fewest, "max_len_b": most, "max_tree_depth": depth}
    (found,) = decode([model], [source], task, beam=1000, **limits)
    scores = {tuple(as_node(h, task).shape()): h["score"].item() for h in found}
    assert len(found) == len(expected) > 40
    assert scores == pytest.approx(expected, abs=1e-4)
    assert list(scores.values()) == sorted(scores.values(), reverse=True)


@pytest.mark.parametrize("connection", ["off", "on"])
def test_parallel_greedy_is_the_papers_order_and_depth_first_greedy(connection):
    # Random weights stop at once or never. A little training makes them grow trees that end.
    model = make_model(TASK, (connection, "off"), scale=0.3, hidden=16)
    rng = random.Random(1)
    drawn = (list(random_tree(rng, TASK.tree_vocabulary, depth=3).rows()) for _ in range(99))
    trees = [rows for rows in drawn if 6 < len(rows) < 12][: len(SOURCES)]
    sample, optimizer = make_sample(SOURCES, trees), torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(60):
        with torch.enable_grad():
            optimizer.zero_grad()
            TreeCrossEntropy(TASK, 0, 1, 0, False)(model, sample)[0].backward()
            optimizer.step()

    expected = [Reference(model, s, EOS).breadth_first_greedy(UNK, max_nodes=40) for s in SOURCES]
    ending = [(source, tree.shape()) for source, tree in zip(SOURCES, expected) if tree]
    assert sum(len(shape) > 5 and max(shape)[0] > 1 for _, shape in ending) >= 2
    for order in ("parallel", "left-to-right"):
        options = {"beam": 1, "tree_order": order, "max_len_b": 50, "max_tree_depth": 50}
        results = decode([model], [source for source, _ in ending], **options)
        assert [as_node(best).shape() for (best,) in results] == [shape for _, shape in ending]


@pytest.mark.parametrize("search", ["greedy", "left to right", "beam"])
@pytest.mark.parametrize("switches", [PLAIN, SYNC])
def test_alone_equals_batched_and_a_self_ensemble_equals_the_model(switches, search):
    model = make_model(TASK, switches, seed=4)
    options = {"max_len_a": 1.5, "max_len_b": 2, **SEARCHES[search]}
    batched = outputs(decode([model], **options))
    assert [outputs(decode([model], [s], **options))[0] for s in SOURCES] == batched
    assert outputs(decode([model, model], **options)) == batched


@pytest.mark.parametrize("beam", [1, 3])
def test_copies_of_a_sentence_in_one_batch_each_get_the_same_result(beam):
    """Their hypotheses reach each slot by the same labels, which lets a search share states."""
    model, sources = make_model(TASK, SYNC, seed=2), SOURCES[:2]
    once, repeated = (
        decode([model], sources * n, beam=beam, min_len=4, unkpen=1e3) for n in (1, 4)
    )
    assert outputs(repeated) == outputs(once) * 4
    assert_scores_are_the_references(model, sources * 4, repeated)


def test_an_ensemble_of_unlike_models_averages_their_probabilities():
    models = [make_model(TASK, PLAIN, seed=1, hidden=6), make_model(TASK, SYNC, seed=2)]
    ((best,),) = decode(models, SOURCES[:1], beam=1, max_len_b=1, max_tree_depth=1)
    decisions = []
    for model in models:
        reference, node = Reference(model, SOURCES[0], EOS), Node()
        features = reference.features(node, {node: Node(children=[node])}, [])
        leaf, sibling = reference.bits(features)
        word = reference.labels(features, True, False)[best["tokens"][0]].exp()
        decisions.append(torch.stack([leaf, 1 - sibling, word]))
    expected = torch.stack(decisions).mean(dim=0).log().sum()
    assert best["positional_scores"][0] == pytest.approx(expected.item(), abs=1e-4)

    results = decode(models, beam=3)
    trees = [as_node(found[0]).rows() for found in results]
    forced = decode(models, trees=trees, score_reference=True)
    assert outputs(forced) == [found[:1] for found in outputs(results)]


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("bias", [(0, 0), (-30, 30), (-30, -30), (30, 30), (30, -30)])
def test_random_weights_give_valid_trees_within_the_limits(search, bias):
    """The biases make models that never stop going down, or along, or never start."""
    for seed, switches in enumerate(SWITCHES):
        model = make_model(TASK, switches, seed)
        model.decoder.head.topology.bias += torch.tensor(bias)
        results = decode([model], min_len=3, max_len_a=1, max_len_b=2, **SEARCHES[search])
        for source, found in zip(SOURCES, results):
            assert len(found) == SEARCHES[search]["beam"]
            for h in found:
                tree = nltk.Tree.fromstring(str(h["tree"]))
                text = TASK.target_dictionary.string(h["tokens"]).replace("▁", "")
                assert tree.label() == "ROOT" and tree.leaves() == text.split()
                assert all(len(phrase) > 0 for phrase in tree.subtrees())
                assert 3 <= len(tree.leaves()) <= len(source) + 2 and h["tree"].depth <= 5
                assert h["tokens"][-1] == EOS and h["score"].isfinite()


@pytest.mark.parametrize("switches", [PLAIN, SYNC])
@pytest.mark.parametrize("narrowing", [{"sampling_topk": 1}, {"sampling_topp": 1e-6}])
def test_the_narrowest_sampling_is_greedy(switches, narrowing):
    model = make_model(TASK, switches, seed=6)
    sampled = decode([model], beam=1, sampling=True, **narrowing)
    assert outputs(sampled) == outputs(decode([model], beam=1))


def test_samples_follow_the_tempered_distribution():
    model = make_model(TASK, SYNC)
    reference, node = Reference(model, SOURCES[0], EOS), Node()
    features = reference.features(node, {node: Node(children=[node])}, [])
    expected = (reference.labels(features, True, False)[UNK:] / 0.5).softmax(dim=0)
    limits = {"max_len_b": 1, "max_tree_depth": 1}
    (found,) = decode([model], SOURCES[:1], beam=2000, sampling=True, temperature=0.5, **limits)
    counts = Counter(h["tokens"][0].item() - UNK for h in found)
    shares = [counts[word] / 2000 for word in range(len(expected))]
    assert shares == pytest.approx(expected.tolist(), abs=0.04)


@pytest.mark.parametrize("search", SEARCHES)
def test_unkpen_and_match_source_len(search):
    model = make_model(TASK, PLAIN)
    for penalty in (-50, 50):
        results = decode([model], unkpen=penalty, match_source_len=True, **SEARCHES[search])
        for source, (best, *_) in zip(SOURCES, results):
            assert best["tokens"][:-1].eq(UNK).tolist() == [penalty < 0] * (len(source) - 1)


def test_the_leaf_reward_keeps_longer_trees_in_the_beam():
    model = make_model(TASK, SYNC, scale=0.2)
    short, long = (decode([model], beam=2, leaf_reward=reward) for reward in (-20, 20))
    assert [len(best["tokens"]) - 1 for best, *_ in short] == [1] * len(SOURCES)
    assert [len(best["tokens"]) - 1 for best, *_ in long] == [9] * len(SOURCES)


@pytest.mark.parametrize("retries", [1, 3])
def test_a_tree_that_runs_to_the_limit_gives_way_to_a_better_one_from_a_lower_reward(retries):
    outcomes = Counter()
    for seed in range(12):
        model = make_model(TASK, SYNC, seed, scale=0.5)
        search = partial(decode, [model], beam=2, max_len_a=1, max_len_b=3)
        results = search(leaf_reward=1.5, length_retries=retries)
        for source, found in zip(SOURCES, results):
            first, *later = (
                search([source], leaf_reward=reward, length_retries=0)[0]
                for reward in (1.5, 0.75, 0, -0.75)[: retries + 1]
            )
            most = len(source) + 3
            ran_on = len(first[0]["tokens"]) - 1 == most
            ended = [own for own in later if len(own[0]["tokens"]) - 1 < most]
            better = [own for own in ended if own[0]["score"] > first[0]["score"]]
            assert outputs([found]) == outputs([better[0] if ran_on and better else first])
            outcomes["ended" if not ran_on else "mended" if better else "kept"] += 1
    assert len(outcomes) == 3, outcomes


def test_only_a_free_sentence_that_ran_on_is_searched_again():
    steering, asked = [Steering(), Steering(), Steering(leaves=(5,))], []

    def search(given, reward):
        asked.append((given, reward))
        sizes, score = ([4, 3, 4], -2) if len(asked) == 1 else ([2, 2, 2], -1)
        return [[{"tokens": [5] * size + [EOS], "score": score}] for size in sizes]

    results = with_retries(search, steering, torch.tensor([3, 3, 3]), SearchOptions(max_len_b=4))
    assert [best["score"] for best, *_ in results] == [-1, -2, -2]
    assert asked == [(steering, 0.75), ([Steering(), IDLE, IDLE], 0)]


def test_the_position_prior_is_refused_where_a_nodes_place_is_unknown():
    with pytest.raises(InputError, match="--position-prior on needs --word-context on"):
        make_model(TASK, ("on", "off", "on"))
    ensemble = Ensemble([make_model(TASK, WITH_PRIOR)], 1.0)
    parts = ensemble.decoders[0].embed_words, ensemble.decoders[0].head
    sizes = {"source_dim": 4, "hidden_dim": 4, "layers": 1, "dropout": 0}
    with pytest.raises(InputError, match="position prior needs a word context"):
        TreeDecoder(
            *parts, **sizes, syntactic_connection=True, word_context=False, position_prior=True
        )
    memories, ancestral, context = ensemble.begin(make_sample(SOURCES[:1])["net_input"], EOS)
    with pytest.raises(InputError, match="position prior needs"):
        ensemble.features(ancestral, 0 * ancestral, context, torch.tensor([0]), memories)


def test_alignment_points_each_leaf_at_the_source_token_it_attends_to_most():
    results = decode([make_model(TASK, SYNC)], beam=2, print_alignment="hard")
    for source, (best, *_) in zip(SOURCES, results):
        attention = best["attention"][-len(source) :]  # Padding is on the left.
        torch.testing.assert_close(attention.sum(dim=0), torch.ones(len(best["tokens"])))
        expected = attention[:-1, :-1].argmax(dim=0).tolist()
        assert best["alignment"] == [(s, t) for t, s in enumerate(expected)]


def test_every_generation_flag_is_read_or_refused_by_name():
    read = {"beam", "lenpen", "unnormalized", "unkpen", "temperature", "print_alignment"}
    read |= {"min_len", "max_len_a", "max_len_b", "match_source_len", "prefix_size"}
    read |= {"score_reference", "sampling", "sampling_topk", "sampling_topp"}
    read |= {"no_repeat_ngram_size", "constraints"}
    for_the_command = {"_name", "nbest", "sacrebleu", "no_seed_provided", "no_beamable_mm"}
    others = {field.name for field in fields(GenerationConfig)} - read - for_the_command
    assert {"diverse_beam_groups", "lm_path"} < others
    for name in others:
        with pytest.raises(InputError, match=f"--{name.replace('_', '-')}$"):
            options = SearchOptions.from_fairseq(Namespace(**{name: 7}))
            TreeSequenceGenerator([make_model(TASK, PLAIN)], TASK.tree_vocabulary, options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tree_order": "parallel", "beam": 1}, "without word context"),
        ({"min_len": 10}, "--min-len 10"),
        ({"temperature": 0}, "--temperature"),
        ({"sampling_topk": 3}, "need --sampling"),
    ],
)
def test_impossible_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        decode([make_model(TASK, SYNC)], **options)


def test_pieces_join_into_words_only_after_a_sibling_leaf_and_never_across_a_space():
    task = make_task(words=2)
    for piece in ("▁", "s", "(", "\\"):
        task.target_dictionary.add_symbol(piece)
    model = make_model(task, SYNC)
    model.decoder.head.tags.bias[CONTINUES] = 30
    sources = [source.clamp(max=5) for source in SOURCES]
    results = decode([model], sources, task, beam=40, sampling=True, temperature=5, unkpen=1e3)
    joined = 0
    for h in (h for found in results for h in found):
        text = task.target_dictionary.string(h["tokens"], "sentencepiece")
        words = h["tree"].words
        assert "".join(words) == text.replace(" ", "")
        assert not any("w" in word[1:] for word in words)
        assert len(nltk.Tree.fromstring(str(h["tree"])).pos()) == len(words)
        joined += any(len(word) > 2 for word in words)
    assert joined > 10


def test_a_search_that_keeps_its_own_word_states_sees_the_teacher_forced_features():
    ensemble = Ensemble([make_model(TASK, SYNC, seed, promise="off") for seed in (0, 1)], 1.0)
    sample = make_sample(SOURCES[:1], [[(1, 0, -1), (2, 5, 1), (2, 6, 1)]])
    expected = ensemble.teacher_force(sample["net_input"], sample["trees"]).features[2:]
    memories, ancestral, words = ensemble.begin(sample["net_input"], EOS)
    zero, word = torch.tensor([0]), torch.tensor([5])
    ancestral, fraternal = ensemble.first_child(ancestral, torch.zeros_like(ancestral), zero)
    fraternal = ensemble.next_sibling(fraternal, word, torch.tensor([True]))
    seen = ensemble.look(ancestral, fraternal, ensemble.after_word(words, word), zero, memories)
    torch.testing.assert_close(seen.features, expected)
