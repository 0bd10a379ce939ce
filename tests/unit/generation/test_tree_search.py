"""Every search against brute force, and against each other."""

import copy
import math
import random
from argparse import Namespace
from collections import Counter
from dataclasses import fields

import nltk
import pytest
import torch
from fairseq.dataclass.configs import GenerationConfig
from support.tiny.reference_decoder import Node, Reference, reference_for
from support.tiny.search import (
    MODELS,
    PLAIN,
    SEARCHES,
    SMALL_TASK,
    SOURCE,
    SOURCES,
    SYNC,
    TASK,
    UNPRUNED,
    WORDS,
    assert_finds_just,
    by_sentence,
    decode,
    leaves,
    of_known_words,
    outputs,
    rows,
    small,
)
from support.tiny.trees import (
    ATTENTIVE,
    EOS,
    SWITCHES,
    UNK,
    WITH_PRIOR,
    make_model,
    make_sample,
    make_task,
    random_tree,
)

from fairseq_syntax import InputError
from fairseq_syntax.data.annotations.tree_vocabulary import CONTINUES
from fairseq_syntax.generation.options import SearchOptions
from fairseq_syntax.generation.steering.steering import Steering
from fairseq_syntax.generation.tree_search import partial_trees, slots
from fairseq_syntax.generation.tree_search.generator import TreeSequenceGenerator
from fairseq_syntax.modules.tree_decoder import TreeDecoder
from fairseq_syntax.training.tree_cross_entropy import TreeCrossEntropy


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize("switches", SWITCHES)
@pytest.mark.parametrize("fewest", [1, 2])
def test_an_unpruned_beam_ranks_sentences_by_the_sum_over_their_trees(
    switches, fewest, monkeypatch
):
    monkeypatch.setattr("fairseq_syntax.modules.tree.word_logits._CPU_BLOCK", 30_000)
    model, trees = small(switches)
    trees = {tree: log_prob for tree, log_prob in trees.items() if len(leaves(tree)) >= fewest}
    (found,) = decode([model], None, [SOURCE], SMALL_TASK, min_len=fewest, lenpen=0.6, **UNPRUNED)
    assert_finds_just(trees, found := of_known_words(found))
    scores = {
        words: total / (len(words) + 1) ** 0.6 for words, (total, _) in by_sentence(trees).items()
    }
    assert [leaves(rows(h)) for h in found] == sorted(scores, key=scores.get, reverse=True)
    assert [h["score"].item() for h in found] == pytest.approx(sorted(scores.values())[::-1], 1e-3)


@pytest.mark.parametrize("switches", SWITCHES)
def test_an_unpruned_parser_lists_the_trees_of_its_words_by_their_own_scores(switches):
    (model, trees), words = small(switches), (5, 4, 4)
    expected = {tree: log_prob for tree, log_prob in trees.items() if leaves(tree) == words}
    given, options = (
        [Steering(leaves=words, is_complete=True)],
        UNPRUNED | {"beam": 50, "nbest": 50},
    )
    (found,) = decode([model], given, [SOURCE], SMALL_TASK, is_parsing=True, lenpen=0, **options)
    found = {rows(h): h["score"].item() for h in found if h["score"] > -1e3}
    assert [*found] == sorted(expected, key=expected.get, reverse=True) and len(found) == 13
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("kind", ["transformer", "pre-norm", "attentive"])
def test_the_search_scores_a_flat_tree_as_teacher_forcing_does(kind):
    """At depth 1 a sentence has only one tree, so the two scores are of the same thing."""
    models = MODELS[kind]()
    results = decode(models, beam=3, min_len=4, max_tree_depth=1, lenpen=0)
    for source, (best,) in zip(SOURCES, results):
        log = TreeCrossEntropy(TASK, 0, 1, 0, 0, False)(
            *models, make_sample([source], [rows(best)])
        )[2]
        assert best["score"] == pytest.approx(-log["nll_loss"].item(), abs=1e-3)


def test_pruned_trees_cost_a_sentence_nothing():
    """With no limit in reach, the words and the end share all but what fairseq's symbols take."""
    model = make_model(TASK, SYNC, scale=0.3)
    model.decoder.head.words.bias[:UNK] = -1e4
    model.decoder.head.topology.bias[0] = 2  # Or phrases open down to the limit on depth.

    def probability(*words):
        given = [Steering(leaves=words)]
        ((best,),) = decode([model], given, SOURCES[:1], beam=1, tree_beam=1, max_tree_depth=64)
        return best["positional_scores"][0].exp().item()

    assert sum(map(probability, range(UNK, len(TASK.target_dictionary)))) == pytest.approx(1, 1e-4)


def test_the_bonus_for_leaves_lengthens_the_translations_of_long_sources_only(monkeypatch):
    sources = [torch.tensor([4] * length + [EOS]) for length in (12, 40)]

    def lengths():
        results = decode(MODELS["sync"](), None, sources, beam=3, max_len_b=60)
        return [len(best["tokens"]) for best, *_ in results]

    short, long = lengths()
    monkeypatch.setattr(partial_trees, "_BONUS_PER_LEAF", 0)
    plain = lengths()
    assert short == plain[0] and long > plain[1]


def test_the_next_word_head_speaks_for_the_pruned_trees():
    """With one tree kept, that is the likeliest one for a single leaf."""
    model, _ = small(ATTENTIVE)
    reference, leaf = reference_for(model, SOURCE, EOS), Node()
    model = copy.deepcopy(model)
    model.decoder.head.topology.bias[0] += (
        1
        - reference.bits(features := reference.features(leaf, {leaf: Node(children=[leaf])}, []))[
            0
        ].logit()
    )
    is_leaf, context = torch.tensor(1.0).sigmoid(), reference.context([])
    of_tree = reference.labels(features, True, True)[5].exp()
    of_head = (model.decoder.embed_words.weight @ context).softmax(dim=0)[5]
    given = [Steering(leaves=(5,))]
    ((best,),) = decode([model], given, [SOURCE], SMALL_TASK, beam=1, tree_beam=1)
    expected = is_leaf * of_tree + (1 - is_leaf) * of_head
    assert best["positional_scores"][0].exp().item() == pytest.approx(expected.item(), rel=1e-3)


def test_forgetting_unused_slots_changes_no_result(monkeypatch):
    models, sizes = MODELS["sync"](), []
    keep = slots.Slots.keep

    def watched(self, tops):
        tops = keep(self, tops)
        sizes.append(self.states.size)
        return tops

    monkeypatch.setattr(slots.Slots, "keep", watched)
    results = outputs(decode(models, beam=3, nbest=3, min_len=30, max_len_b=30))
    largest, keep = max(sizes), lambda self, tops: tops
    assert outputs(decode(models, beam=3, nbest=3, min_len=30, max_len_b=30)) == results
    assert largest < sizes[-1] / 2


def test_a_search_after_any_weight_has_changed_equals_a_fresh_copys():
    (model,), sources = MODELS["attentive"](), SOURCES[:1]
    options = SearchOptions(beam=2, min_len=3, max_len_b=3, max_tree_depth=3)
    search = TreeSequenceGenerator([model], TASK.tree_vocabulary, options).generate
    search([model], make_sample(sources))
    for name, weight in [*model.decoder.state_dict().items()][::3]:
        # As fairseq's optimisers do, between two rounds of --eval-bleu.
        weight.data += 0.1 * torch.randn_like(weight)
        results, fresh = search([model], make_sample(sources)), [copy.deepcopy(model)]
        assert outputs(results) == outputs(decode(fresh, None, sources, **vars(options))), name


@pytest.mark.parametrize("connection", ["off", "on"])
def test_parallel_greedy_is_the_papers_search(connection):
    # Random weights stop at once or never. A little training makes them grow trees that end.
    model = make_model(TASK, (connection, "off"), scale=0.3, hidden=16)
    rng = random.Random(1)
    drawn = (list(random_tree(rng, TASK.tree_vocabulary, depth=3).rows()) for _ in range(99))
    trees = [tree for tree in drawn if 6 < len(tree) < 12][: len(SOURCES)]
    sample, optimizer = make_sample(SOURCES, trees), torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(60):
        with torch.enable_grad():
            optimizer.zero_grad()
            TreeCrossEntropy(TASK, 0, 1, 0, 0, False)(model, sample)[0].backward()
            optimizer.step()

    expected = [Reference(model, s, EOS).breadth_first_greedy(UNK, max_nodes=40) for s in SOURCES]
    ending = [(source, tree) for source, tree in zip(SOURCES, expected) if tree]
    assert sum(len(t.shape()) > 5 and max(t.shape())[0] > 1 for _, t in ending) >= 2
    options = {"beam": 1, "max_len_b": 50, "max_tree_depth": 50, "lenpen": 0}
    results = decode([model], None, [source for source, _ in ending], **options)
    for (source, tree), (best,) in zip(ending, results):
        assert rows(best) == tuple(tree.rows())
        assert best["score"] == pytest.approx(
            Reference(model, source, EOS).log_prob(tree), abs=1e-3
        )


@pytest.mark.parametrize("search", ["greedy", "beam"])
@pytest.mark.parametrize("kind", MODELS)
def test_alone_equals_batched(kind, search):
    models, options = MODELS[kind](), {"max_len_a": 1.5, "max_len_b": 2, **SEARCHES[search]}
    batched = outputs(decode(models, **options))
    assert [outputs(decode(models, None, [s], **options))[0] for s in SOURCES] == batched


def test_an_ensemble_averages_the_words_probabilities_and_all_choose_the_tree():
    (first, ours), (second, theirs) = small(SYNC, 0), small(ATTENTIVE)
    each = [decode([m], None, [SOURCE], SMALL_TASK, **UNPRUNED)[0] for m in (first, second)]
    each = [{h["text"]: h for h in found} for found in each]
    (found,), disputed = decode([first, second], None, [SOURCE], SMALL_TASK, **UNPRUNED), 0
    for h in (found := of_known_words(found)):
        members = [own[h["text"]] for own in each]
        expected = (
            torch.stack([member["positional_scores"] for member in members]).exp().mean(dim=0)
        )
        torch.testing.assert_close(h["positional_scores"].exp(), expected, atol=1e-4, rtol=1e-3)
        trees = [*map(rows, members)]
        assert rows(h) == max(trees, key=lambda t: math.exp(ours[t]) + math.exp(theirs[t]))
        disputed += trees[0] != trees[1]
    assert len(found) > 10 and disputed > 2
    (swapped,) = decode([second, first], None, [SOURCE], SMALL_TASK, **UNPRUNED)
    assert [*map(rows, of_known_words(swapped))] == [*map(rows, found)]


def test_with_no_trees_in_the_search_the_score_is_the_next_word_heads():
    (model,) = MODELS["attentive"]()
    results = decode([model], beam=3, nbest=3, tree_beam=0, min_len=2, max_len_a=1, max_len_b=1)
    for source, found in zip(SOURCES, results):
        for h in found:
            words = h["tokens"][:-1].tolist()
            loss = reference_for(model, source, EOS).next_word_loss(words)
            assert h["positional_scores"].sum() == pytest.approx(-loss.item(), abs=1e-3)
            assert 2 <= len(h["tree"].words) == len(words) <= len(source) + 1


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


@pytest.mark.parametrize("narrowing", [{"sampling_topk": 1}, {"sampling_topp": 1e-6}])
def test_the_narrowest_sampling_is_greedy(narrowing):
    models = MODELS["sync"]()
    sampled, greedy = decode(models, beam=1, sampling=True, **narrowing), decode(models, beam=1)
    assert [h["tree"] for (h,) in sampled] == [h["tree"] for (h,) in greedy]


def test_samples_follow_the_tempered_sum_over_the_trees():
    model, trees = small()
    options = UNPRUNED | {"max_len_b": 1, "tree_beam": 8, "sampling": True, "temperature": 0.5}
    results = decode([model], None, [SOURCE] * 100, SMALL_TASK, **options)
    counts = Counter(h["tokens"][0].item() for found in results for h in found)
    expected = (torch.tensor([by_sentence(trees)[word,][0] for word in WORDS]) / 0.5).softmax(dim=0)
    assert [counts[word] / 2000 for word in WORDS] == pytest.approx(expected.tolist(), abs=0.04)


@pytest.mark.parametrize("flags", [{"diverse_beam_groups": 3}, {"diversity_rate": 5.0}])
def test_fairseqs_diverse_searches_give_other_sentences_with_their_trees(flags):
    plain, diverse = (decode(MODELS["sync"](), beam=3, nbest=3, **own) for own in ({}, flags))
    assert all(h["tree"].words == h["text"].split() for found in diverse for h in found)
    assert [[h["text"] for h in x] for x in plain] != [[h["text"] for h in x] for x in diverse]


@pytest.mark.parametrize("search", ["greedy", "beam"])
def test_unkpen_and_match_source_len(search):
    model = make_model(TASK, PLAIN)
    for penalty in (-50, 50):
        results = decode([model], unkpen=penalty, match_source_len=True, **SEARCHES[search])
        for source, (best, *_) in zip(SOURCES, results):
            assert best["tokens"][:-1].eq(UNK).tolist() == [penalty < 0] * (len(source) - 1)


def test_the_position_prior_is_refused_where_a_nodes_place_is_unknown():
    with pytest.raises(InputError, match="--position-prior on needs --word-context on"):
        make_model(TASK, ("on", "off", "on"))
    decoder = make_model(TASK, WITH_PRIOR).decoder
    parts = decoder.embed_words, decoder.head
    sizes = {"source_dim": 4, "hidden_dim": 4, "layers": 1, "dropout": 0}
    with pytest.raises(InputError, match="position prior needs a word context"):
        TreeDecoder(
            *parts, **sizes, syntactic_connection=True, word_context=False, position_prior=True
        )


@pytest.mark.parametrize("kind", ["sync", "attentive"])
def test_alignment_points_each_leaf_at_the_source_token_it_attends_to_most(kind):
    results = decode(MODELS[kind](), beam=2, print_alignment="hard")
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
    read |= {"diverse_beam_groups", "diverse_beam_strength", "diversity_rate"}
    for_the_command = {"_name", "nbest", "sacrebleu", "no_seed_provided", "no_beamable_mm"}
    others = {field.name for field in fields(GenerationConfig)} - read - for_the_command
    assert {"replace_unk", "lm_path"} < others
    for name in others:
        with pytest.raises(InputError, match=f"--{name.replace('_', '-')}$"):
            options = SearchOptions.from_fairseq(Namespace(**{name: 7}))
            TreeSequenceGenerator([make_model(TASK, PLAIN)], TASK.tree_vocabulary, options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tree_order": "parallel", "beam": 1}, "without word context"),
        ({"tree_beam": 0}, "needs a next-word head"),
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
    options = {
        "beam": 8,
        "nbest": 8,
        "sampling": True,
        "temperature": 5,
        "unkpen": 1e3,
        "min_len": 4,
    }
    results = decode([model], None, sources * 5, task, **options)
    joined = 0
    for h in (h for found in results for h in found):
        text = task.target_dictionary.string(h["tokens"], "sentencepiece")
        words = h["tree"].words
        assert "".join(words) == text.replace(" ", "")
        assert not any("w" in word[1:] for word in words)
        assert len(nltk.Tree.fromstring(str(h["tree"])).pos()) == len(words)
        joined += any(len(word) > 2 for word in words)
    assert joined > 10
