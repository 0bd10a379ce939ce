"""Multi-task training with auxiliary heads, and its control."""

import json
import shutil
from collections import defaultdict
from itertools import accumulate
from pathlib import Path

import pytest
import torch
from support.commands import (
    FROZEN,
    TAGGER,
    TRANSFORMER,
    build,
    column,
    export,
    generate,
    interactive,
    lines,
    preprocess,
    train,
    translate,
    weights,
)
from support.small_corpus import preprocess_lines

from fairseq_syntax import InputError, read_graphs
from fairseq_syntax.compat.checkpoints.loading import read_checkpoint
from fairseq_syntax.data.annotations.word_tags import NO_GAP
from fairseq_syntax.modules.tagging.auxiliary_heads import AUXILIARY_LOSSES, FARTHEST
from fairseq_syntax.syntax.headed import unnest
from fairseq_syntax.syntax.tetra import to_tags
from fairseq_syntax.syntax.tree import Node, Tree
from fairseq_syntax.training.syntax_cross_entropy import (
    SyntaxCrossEntropy,
    SyntaxCrossEntropyConfig,
)

MULTITASK = f"{TRANSFORMER} {TAGGER}"
SEARCH = "--beam 2 --max-len-b 8"


@pytest.fixture(scope="module")
def headed_data(corpus, once):
    flags = "-s en -t de --target-dependencies --vocab-size 120"
    return once("teaching_headed", lambda folder: preprocess(corpus, folder, flags))


def whole_split(data, *flags, split="valid"):
    """The task, the model and one batch."""
    task, model = build(data, MULTITASK, *flags)
    task.load_dataset(split, combine=True)
    dataset = task.dataset(split)
    return task, model.eval(), dataset.collater([dataset[i] for i in range(len(dataset))])


def stored_tree(task, index):
    """Of the validation set. Beside a user's data-bin, its words have only their lengths."""
    annotation, _, (dataset,) = task.dataset("valid").annotations[0]
    return annotation._read(dataset[index])


def predictions(model, sample):
    return model(sample=sample)[0][1]["auxiliary"]


def coming_words(codec, tokens, words):
    """For each token before the end, the word that the next character to be written is in."""
    sizes = [len(piece.replace(" ", "")) for piece in codec.show(tokens.tolist())]
    owners = [place for place, word in enumerate(words) for _ in word]
    return [owners[done] for done in accumulate(sizes, initial=0) if done < len(owners)]


@pytest.mark.parametrize("kind", ["ours", "iwslt"])
def test_each_decoder_state_predicts_the_tags_of_the_word_that_it_is_about_to_make(
    kind, teaching_data, pipeline
):
    task, model, sample = whole_split(teaching_data if kind == "ours" else pipeline(kind) / "data")
    phrases, parts = task.vocabularies.trees.ids

    def number(tag):
        lowest = phrases[tag.labels[-1]] + 1 if tag.labels else 0
        return tag.is_right * (len(phrases) + 1) + lowest

    expected, asked = [], []
    for row, (index, tokens) in enumerate(zip(sample["id"].tolist(), sample["target"])):
        tree = stored_tree(task, index)
        tags = [*map(number, to_tags(tree)), NO_GAP]
        leaves = [parts[node.label] for node in tree.nodes if node.word]
        words = coming_words(task.vocabularies.target, tokens, tree.words)
        expected += [[tags[2 * w], tags[2 * w + 1], leaves[w]] for w in words]
        asked += [(row, place) for place in range(len(words))]
    found = predictions(model, sample)["target_tag"]
    assert torch.stack([p.labels for p in found], dim=1).tolist() == expected
    assert len(expected) == sample["ntokens"] - sample["nsentences"] > len(sample["tags"]["rows"])
    states = model.read(sample["net_input"])[tuple(torch.tensor(asked).t())]
    logits = torch.cat([p.logits for p in found], dim=1)
    torch.testing.assert_close(logits, model.target_teacher.output(states))


def test_for_dependencies_it_predicts_the_offset_of_the_head(headed_data):
    task, model, sample = whole_split(headed_data)
    (phrases, parts), expected = task.vocabularies.trees.ids, []
    for index, tokens in zip(sample["id"].tolist(), sample["target"]):
        arcs = unnest(stored_tree(task, index))
        for w in coming_words(task.vocabularies.target, tokens, [arc.word for arc in arcs]):
            head, relation, part, _ = arcs[w]
            way = head and max(-FARTHEST, min(FARTHEST, head - 1 - w))
            expected.append([way + FARTHEST, phrases[relation], parts[part]])
    labels = [p.labels for p in predictions(model, sample)["target_tag"]]
    assert torch.stack(labels, dim=1).tolist() == expected


def conllu(*rows):
    fields = (row.split() for row in rows)
    return [f"{i}\t{word}\t_\tX\t_\t_\t{head}\t{rel}\t_\t_" for i, word, head, rel in fields] + [""]


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    """Whole words: one that holds two, a sentence of one, and a failed parse."""
    folder = tmp_path_factory.mktemp("typed")
    rows = "1 Hund 0 root", "2-3 im _ _", "2 in 4 case", "3 dem 4 det", "4 Haus 1 nmod"
    failed = conllu("1 Hund 0 root", "2 Haus 1 dep", "3 Ja 2 dep")
    files = {
        "de.conllu": conllu(*rows) + conllu("1 Ja 0 root") + failed,
        "en.tree": ["(S (NN dog) (NN house))", "(S (UH yes))", "(X (XX dog))"],
    }
    flags = "--target-trees --source-dependencies --whole-words --validpref"
    preprocess_lines(folder, files, flags, folder / "p")
    return folder / "data"


def arcs_by_token(task, sample):
    """Each entry's sentence, token, head and relation, in words."""
    tokens = sample["net_input"]["src_tokens"]
    symbols = [symbol.strip("▁") for symbol in task.source_dictionary.symbols]
    relations = task.vocabularies.dependencies.relations
    return sorted(
        f"{sample['id'][b]} {symbols[tokens[b, i]]} {symbols[tokens[b, head]]} {relations[r]}"
        for b, i, head, r in zip(*sample["arcs"].values())
    )


@pytest.mark.parametrize("is_padded_left", [True, False])
def test_each_source_token_predicts_its_head_and_relation(typed, is_padded_left):
    task, _, _ = whole_split(typed)
    dataset = task.dataset("valid")
    dataset.dataset.left_pad_source = is_padded_left
    sample = dataset.collater([dataset[i] for i in range(3)])
    assert (sample["net_input"]["src_tokens"][-1, 0] == 1) == is_padded_left
    assert arcs_by_token(task, sample) == [
        *("0 Haus Hund nmod", "0 Hund </s> root", "0 im Haus case", "0 im Haus det"),
        "1 Ja </s> root",
    ]


def test_a_truncated_source_loses_the_arcs_that_cross_the_cut(typed):
    task, _, sample = whole_split(typed, "--truncate-source --max-source-positions 3")
    assert arcs_by_token(task, sample) == ["0 Hund </s> root", "1 Ja </s> root"]


def test_a_part_of_the_training_data_may_lack_its_parses(typed, tmp_path):
    data = shutil.copytree(typed, tmp_path / "data")
    for path in [*data.glob("train.de-en.??.???")]:
        shutil.copy(path, data / path.name.replace("train", "train1"))
    task, _, sample = whole_split(data, "--upsample-primary 1", split="train")
    assert sample["nsentences"] == 4 and len(arcs_by_token(task, sample)) == 5
    flags = "--batch-size 1 --required-batch-size-multiple 1 --max-update 6 --disable-validation"
    saved = weights(train(data, tmp_path, MULTITASK, flags, "--upsample-primary 1"))
    assert all(x.isfinite().all() for x in saved.values())


def test_every_piece_of_a_source_word_has_its_labels(corpus, teaching_data):
    task, model, sample = whole_split(teaching_data)
    graphs, codec = [*read_graphs(corpus / "valid.de.conllu")], task.vocabularies.source
    found, expected = set(zip(*(x.tolist() for x in sample["arcs"].values()))), set()
    for row, tokens in enumerate(sample["net_input"]["src_tokens"].tolist()):
        graph, pieces = graphs[sample["id"][row]], codec.show(tokens)
        owners = [place for place, piece in enumerate(pieces) for _ in piece.strip()]
        ends = accumulate(len(token.text) for token in graph.tokens)
        spans = []
        for token, end in zip(graph.tokens, ends):  # Of `in` and `dem`, the first has one piece.
            span = owners[end - len(token.text) : end]
            spans += [span[:1]] * (token.size - 1) + [span]
        for span, head, relation in zip(spans, graph.heads, graph.relations):
            labels = spans[head - 1][0] if head else len(tokens) - 1, relation
            expected |= {(row, place, *labels) for place in span}
    names, tokens = task.vocabularies.dependencies.relations, sample["net_input"]["src_tokens"]
    space = task.source_dictionary.index("▁")
    assert {(b, i, h, names[r]) for b, i, h, r in found if tokens[b, i] != space} == expected
    (heads,) = predictions(model, sample)["source_head"]
    is_padding = tokens[sample["arcs"]["sentences"]] == task.source_dictionary.pad()
    assert is_padding.any() and torch.equal(heads.logits.isinf(), is_padding)


@pytest.mark.parametrize("name", AUXILIARY_LOSSES)
def test_a_weight_scales_its_own_loss_which_reaches_the_transformer(teaching_data, name):
    task, model, sample = whole_split(teaching_data)

    def loss(syntax_weight, **others):
        cfg = SyntaxCrossEntropyConfig(sentence_avg=False, syntax_weight=syntax_weight, **others)
        return SyntaxCrossEntropy(task, cfg)(model, sample)[::2]

    (plain, log), flag = loss(0), f"{name}_weight"
    extra = loss(0, **{flag: 2})[0] - plain
    assert extra.item() == pytest.approx(2 * log[f"{name}_loss"].item(), rel=1e-4)
    assert (loss(2)[0] - loss(2, **{flag: 0})[0]).item() == pytest.approx(extra.item(), rel=1e-4)
    extra.backward()
    reached = [
        x.layers[0].fc1.weight.grad.abs().max() > 1e-2 for x in (model.encoder, model.decoder)
    ]
    assert reached == [True, name == "target_tag"]


def test_the_auxiliary_losses_are_learnt_and_logged_beside_the_baselines_loss(
    teaching_data, taught, tmp_path, caplog
):
    flags = TRANSFORMER, "--encoder-embed-dim 32 --decoder-embed-dim 32 --label-smoothing 0.1"
    flags += ("--log-format json --lr 1e-12",)
    bleu = '--eval-bleu --eval-bleu-args \'{"beam": 1, "max_len_b": 3}\''
    with caplog.at_level("INFO"):
        train(teaching_data, tmp_path / "a", *flags, "--criterion label_smoothed_cross_entropy")
        fresh = train(teaching_data, tmp_path / "b", *flags, TAGGER)
        train(teaching_data, tmp_path / "c", *flags, TAGGER, bleu, "--finetune-from-model", taught)
    stock, before, after = (json.loads(r.getMessage()) for r in caplog.records if r.name == "valid")
    assert read_checkpoint(fresh)["extra_state"]["best"] == float(stock["valid_loss"])
    for key in (f"valid_{name}_loss" for name in AUXILIARY_LOSSES):
        assert float(after[key]) < 0.8 * float(before[key])


def test_it_translates_without_parses_or_a_parser(corpus, teaching_data, taught, tmp_path):
    assert not [*teaching_data.glob("test*graph*")]
    expected, text = column(generate(teaching_data, taught, SEARCH), "D"), corpus / "test.de"
    assert column(interactive(teaching_data, taught, text, SEARCH), "D") == expected
    model = export(taught, teaching_data, tmp_path / "model")
    assert translate(model, text, SEARCH)[0].splitlines() == expected
    assert json.loads((model / "syntax.json").read_bytes())["parser"] is None
    stock = train(teaching_data, tmp_path, TRANSFORMER)
    assert len(column(generate(teaching_data, Path(f"{taught}:{stock}"), SEARCH), "D")) == 12


def test_a_graph_model_still_needs_the_test_sets_parses(teaching_data, bert, tmp_path):
    with pytest.raises(SystemExit, match=r"test\.de\.conllu"):
        preprocess(teaching_data.parent / "text", tmp_path, "--source-graphs --bert", bert)


# The control


def balanced(words, depth=1):
    if words == 1:
        return [Node(depth, "T", "w")]
    halves = balanced(words // 2, depth + 1), balanced(words - words // 2, depth + 1)
    return [Node(depth, "P"), *halves[0], *halves[1]]


@pytest.mark.parametrize("is_headed", [False, True])
def test_the_controls_target_depends_only_on_lengths_and_spellings(
    teaching_data, headed_data, is_headed
):
    data = headed_data if is_headed else teaching_data
    task, _, sample = whole_split(data, "--syntax-control")
    tags, real = sample["tags"], whole_split(data)[2]["tags"]
    assert tags["rows"].shape == real["rows"].shape and torch.equal(tags["starts"], real["starts"])
    labels = defaultdict(set)
    for index, rows in zip(sample["id"], tags["rows"].split(tags["lengths"].tolist())):
        words, vocabulary = stored_tree(task, int(index)).words, task.vocabularies.require_tags()
        tree = vocabulary.decode(rows.tolist(), words)
        if is_headed:
            assert rows[:, 0].tolist() == [*range(len(words))]
        else:
            assert vocabulary.encode(tree) == rows.flatten().tolist()
            expected = to_tags(Tree(tuple(balanced(len(words)))))
            assert [tag.is_right for tag in to_tags(tree)] == [tag.is_right for tag in expected]
        for word, row in zip(words, rows.tolist()):
            labels[word].add((row[1], row[-1]))
    assert {len(found) for found in labels.values()} == {1}
    assert len(set().union(*labels.values())) > len(labels) / 3


def test_the_control_learns_the_same_from_any_parses(corpus, tmp_path):
    """The second corpus has every two labels swapped, and other heads and brackets."""
    swap = {"nsubj": "det", "det": "nsubj", "(NP": "(VP", "(VP": "(NP", "(DT": "(NN", "(NN": "(DT"}
    files = {end: lines(corpus / f"valid.{end}") for end in ("de", "en", "en.tree", "de.conllu")}
    other = files | {"en.tree": [], "de.conllu": []}
    for line in files["en.tree"]:
        inner = " ".join(swap.get(x, x) for x in line.split()[1:])
        other["en.tree"].append(f"(ROOT (S {inner})")
    for fields in (line.split("\t") for line in files["de.conllu"]):
        if fields[0].isdecimal():
            fields[6:8] = "0" if fields[0] == "1" else "1", swap.get(fields[7], fields[7])
        other["de.conllu"].append("\t".join(fields))
    labels = defaultdict(list)
    for text in (files, other):
        preprocess_lines(tmp_path, text, "--target-trees --source-dependencies --vocab-size 100")
        for flag in ("", "--syntax-control"):
            _, model, sample = whole_split(tmp_path / "data", flag, split="train")
            asked = (p.labels for x in predictions(model, sample).values() for p in x)
            labels[flag].append([sample["tags"]["rows"], *asked])
    assert not any(map(torch.equal, *labels[""]))
    assert all(map(torch.equal, *labels["--syntax-control"]))


def test_the_controls_source_is_a_chain_with_a_label_for_each_word(typed, teaching_data):
    task, _, sample = whole_split(typed, "--syntax-control")
    arcs = [entry.rsplit(" ", 1)[0] for entry in arcs_by_token(task, sample)]
    assert arcs == ["0 Haus im", "0 Hund </s>", "0 im Hund", "0 im im", "1 Ja </s>"]
    task, _, sample = whole_split(teaching_data, "--syntax-control")
    arcs = [entry.split(" ") for entry in arcs_by_token(task, sample)]
    assert len({relation for _, token, _, relation in arcs if token == "."}) == 1
    assert len({relation for *_, relation in arcs}) > 5


def test_a_control_trains_resumes_only_as_one_and_says_what_it_is(teaching_data, tmp_path, caplog):
    train(teaching_data, tmp_path, MULTITASK, "--syntax-control")
    with pytest.raises(InputError, match="was trained with --syntax-control"):
        train(teaching_data, tmp_path, MULTITASK, "--max-update 2")
    last = train(teaching_data, tmp_path, MULTITASK, "--syntax-control --max-update 2")
    assert len(column(generate(teaching_data, last, SEARCH), "D")) == 12
    assert "its trees mean nothing" in caplog.text


# Checkpoints


def heads_in(checkpoint):
    return {name.split("_")[0] for name in weights(checkpoint) if "_teacher." in name}


def test_a_checkpoint_without_auxiliary_heads_gains_them_only_in_fine_tuning(
    teaching_data, taught, tmp_path, caplog
):
    state = torch.load(taught, weights_only=False)
    state["model"] = {name: x for name, x in state["model"].items() if "teacher" not in name}
    for flag in ("has_teacher", "taught_relations", "syntax_control"):
        delattr(state["cfg"]["model"], flag)
    torch.save(state, old := tmp_path / "old.pt")
    assert generate(teaching_data, old, SEARCH).count("\nH-") == 12
    flags = MULTITASK, "--disable-validation --reset-optimizer --restore-file", old
    assert not heads_in(train(teaching_data, tmp_path / "resumed", *flags))
    assert "--finetune-from-model would add them" in caplog.text
    flags = MULTITASK, "--disable-validation --finetune-from-model"
    assert heads_in(train(teaching_data, tmp_path / "a", *flags, old)) == {"source", "target"}
    frozen = train(teaching_data, tmp_path / "b", *flags, taught, "--freeze-transformer")
    assert not heads_in(frozen)


def test_mistakes(teaching_data, tree_data, taught, tmp_path):
    backbone = train(tree_data, tmp_path / "backbone", TRANSFORMER, "--disable-validation")
    other = shutil.copytree(teaching_data, tmp_path / "other")
    (other / "relations.de.txt").unlink()
    for data, flags, message in (
        (tree_data, ["--source-head-weight 1"], "--source-head-weight needs .* --source-depend"),
        (tree_data, [FROZEN, backbone, "--target-tag-weight 1"], "has not been frozen"),
        (teaching_data, ["--source-relation-weight -1"], "must be 0 or more"),
        (teaching_data, ["--syntax-control --restore-file", taught], "without --syntax-control"),
        (other, ["--restore-file", taught], "was trained on source relations that are not those"),
    ):
        with pytest.raises(InputError, match=message):
            train(data, tmp_path / "run", MULTITASK, *flags)
