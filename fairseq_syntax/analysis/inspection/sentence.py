"""Translates one sentence, and keeps what the decoder and GAT attended to."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, cast

import torch
from fairseq.models import FairseqEncoderDecoderModel
from matplotlib.figure import Figure
from torch import Tensor

from fairseq_syntax.analysis.inspection.attention_map import AttentionMap, Step
from fairseq_syntax.analysis.inspection.canvas import draw_panels
from fairseq_syntax.analysis.inspection.graph import GraphWeights
from fairseq_syntax.analysis.report.figures import to_svg
from fairseq_syntax.analysis.report.tables import visible
from fairseq_syntax.data.annotations.annotation import Needs
from fairseq_syntax.data.annotations.tree_vocabulary import TreeVocabulary
from fairseq_syntax.data.codecs.codec import TextCodec
from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.tree_search.trace import Nodes
from fairseq_syntax.hub import Translator
from fairseq_syntax.io.lines import compose
from fairseq_syntax.syntax.drawing import cells
from fairseq_syntax.syntax.graph import Graph
from fairseq_syntax.syntax.tree import Tree
from fairseq_syntax.tasks.base import SyntaxTask

MAX_SOURCE, MAX_STEPS = 120, 300


@dataclass(frozen=True)
class Inspection:
    """A translation and its attention. In a notebook it shows its figure.

    `warning` says that the output was cut off, if it was. The table and the figure show it.
    """

    text: str
    tree: str | None
    attention: AttentionMap
    graph: GraphWeights | None
    warning: str | None = None

    def figure(self) -> Figure:
        panels = (part.draw for part in (self.graph, self.attention) if part)
        return draw_panels(panels, self.warning)

    def table(self) -> str:
        lines = "\n".join(visible(line) for line in (self.text, self.tree, self.warning) if line)
        return "\n\n".join([lines, *(p.table() for p in (self.attention, self.graph) if p)])

    def _repr_svg_(self) -> str:
        return to_svg(self.figure())


def inspect_sentence(
    translator: Translator, sentence: str | Graph, beam: int = 5, max_len_b: int = MAX_STEPS
) -> Inspection:
    """Look into the best translation of raw text, which is parsed if need be, or of a parse."""
    task, models = translator.task, cast(list[FairseqEncoderDecoderModel], [*translator.models])
    if task.is_parsing:
        raise InputError("this model is a parser; only translations can be inspected")
    if not (sentence.strip() if isinstance(sentence, str) else sentence.words):
        raise InputError("the sentence is empty")
    if isinstance(sentence, str) and task.raw_input.needs_parser:
        (sentence,) = task.raw_input.parse([compose(sentence)])
    tokens = task.raw_input.encode([sentence])
    _check_size(len(tokens[0]), MAX_SOURCE, "the sentence has {} tokens")

    dataset = task.build_dataset_for_inference(tokens, [len(tokens[0])])
    (sample,) = translator.batches(dataset, dataset.ordered_indices())
    # fairseq's own generator always keeps the attention.
    alignment = "soft" if Needs.TARGET_CONSTITUENTS in task.needs else None
    options = task.search_options(
        {"beam": beam, "max_len_b": max_len_b, "print_alignment": alignment}
    )
    encoder = models[0].encoder
    gat = getattr(encoder, "gat", None)
    with gat.recording() if gat else nullcontext([]) as layers:
        ((best, *_),) = task.inference_step(task.build_generator(models, options), models, sample)

    graph = None
    if gat and isinstance(sentence, Graph):
        edges = sample["net_input"]["graph"]["edges"][encoder.edges]
        graph = _graph_weights(sentence, encoder.edges, edges, layers)
    text = task.vocabularies.target.text(best["tokens"].tolist())
    tree = str(best["tree"]) if task.makes_trees else None
    limit = min(max_len_b, *(model.max_positions()[1] - 1 for model in models))
    warning = f"The output was cut off at {limit} tokens." if len(best["tokens"]) > limit else None
    return Inspection(text, tree, _attention_map(task, tokens[0], best), graph, warning)


def _attention_map(task: SyntaxTask, source: Tensor, hypothesis: dict[str, Any]) -> AttentionMap:
    if "nodes" in hypothesis:
        steps = _tree_steps(
            hypothesis["nodes"], hypothesis["tree"], task.vocabularies.require_trees()
        )
        weights = hypothesis["nodes"].attention
    elif not hypothesis["attention"].numel():
        raise InputError("this model's decoder has no attention to show")
    elif task.makes_trees and hypothesis["tree"].nodes:
        pieces = task.vocabularies.target.show(hypothesis["tokens"].tolist())
        steps, shares = _tagged_steps(hypothesis["tree"], pieces)
        weights = shares @ hypothesis["attention"].t().float().cpu()
    else:
        steps = [*map(Step, _labels(task.vocabularies.target, hypothesis["tokens"]))]
        weights = hypothesis["attention"].t()
    _check_size(len(steps), MAX_STEPS, "the output, which --max-len-b can cap, has {} columns")
    labels = _labels(task.vocabularies.source, source)
    return AttentionMap(labels, steps, weights.float().cpu().numpy())


def _tree_steps(nodes: Nodes, tree: Tree, vocabulary: TreeVocabulary) -> list[Step]:
    """The decoder's leaves are pieces. Each of the tree's tags goes to its word's first piece."""
    starts = accumulate(map(len, tree.words), initial=0)
    tags = dict(zip(starts, (node.label for node in tree.nodes if node.word is not None)))
    steps, place = [], 0
    spellings = iter(vocabulary.text.spell(nodes.label[nodes.is_leaf].tolist()))
    for depth, is_leaf, label in torch.stack([nodes.depth, nodes.is_leaf, nodes.label], 1).tolist():
        if is_leaf:
            piece = next(spellings)
            size = len(piece.replace(" ", ""))
            steps.append(Step(_label(piece), depth, tag=tags.get(place, "") if size else ""))
            place += size
        else:
            steps.append(Step(vocabulary.phrases[label], depth, is_phrase=True))
    return steps


def _tagged_steps(tree: Tree, pieces: Sequence[str]) -> tuple[list[Step], Tensor]:
    """A tagger's N nodes attend to nothing, so each shows the mean of the T pieces that spell it.

    Returns:
        The steps, and the share [N, T] of each piece in each.
    """
    sizes = torch.tensor([len(piece.replace(" ", "")) for piece in pieces])
    owners = torch.arange(len(pieces)).repeat_interleave(sizes)  # Of each character.
    shares, place = torch.zeros(len(tree.nodes), len(pieces)), 0
    steps: list[Step] = []
    path: list[int] = []
    for depth, label, word in tree.nodes:
        path[depth - 1 :] = [len(steps)]
        if word is None:
            steps.append(Step(label, depth, is_phrase=True))
        else:
            steps.append(Step(word, depth, tag=label))
            shares[torch.tensor(path).unsqueeze(1), owners[place : place + len(word)]] = 1
            place += len(word)
    return steps, shares / shares.sum(dim=1, keepdim=True)


def _graph_weights(
    parse: Graph, kind: str, edges: Tensor, layers: Sequence[Tensor]
) -> GraphWeights:
    """`edges` [2, E] are those that GAT read, and `layers` its attention [W, W, heads]."""
    heads = edges.new_zeros(len(parse.words)).index_put((edges[1],), edges[0] + 1).tolist()
    relations = list(parse.relations) if kind == "parse" else [""] * len(heads)
    weights = torch.stack(list(layers)).float().mean(dim=3).cpu().numpy()
    return GraphWeights(kind, list(parse.words), heads, relations, weights)


def _labels(codec: TextCodec, ids: Tensor) -> list[str]:
    return [*map(_label, codec.spell(ids.tolist()))]


def _label(piece: str) -> str:
    """A piece without its space. One that goes on with a word, as `ing` may, gets a dot: `·ing`."""
    goes_on = piece[:1].isalnum() and cells(piece[0]) == 1
    return f"·{piece}" if goes_on else piece.removeprefix(" ") or "▁"


def _check_size(size: int, limit: int, problem: str) -> None:
    if size > limit:
        raise InputError(f"{problem.format(size)}; a legible picture holds at most {limit}")
