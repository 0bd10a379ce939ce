"""How well a GAT over a frozen BERT names dependency relations, beside its controls."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean
from typing import Any

from torch import Tensor
from tqdm import tqdm

from fairseq_syntax.analysis.bert_reader import BertReader
from fairseq_syntax.analysis.probe.data import Parts, encode_parts, labels_of, shuffle_labels
from fairseq_syntax.analysis.probe.model import ProbeSettings, accuracy, fit_probe
from fairseq_syntax.syntax.graph import Graph


@dataclass(frozen=True)
class RelationScore:
    f1: float
    count: int  # Edges of the test part.


@dataclass(frozen=True)
class ProbeScore:
    """Scores from 0 to 100. All but `valid_accuracy` are on the test part."""

    valid_accuracy: float
    accuracy: float
    macro_f1: float
    relations: dict[str, RelationScore]  # Those of the test part, commonest first.
    layers: int | None = None
    heads: int | None = None
    lr: float | None = None
    epoch: int | None = None


@dataclass(frozen=True)
class ProbeResults:
    relations: dict[str, RelationScore]  # Those of `gat[best]`.
    best: int  # By accuracy on the validation part.
    gat: list[ProbeScore]
    no_gat: ProbeScore
    shuffled: ProbeScore  # The best GAT's size, trained and validated on shuffled relations.
    majority: ProbeScore
    sentences: dict[str, int]
    bert: str
    bert_layers: int
    settings: ProbeSettings


def run_probes(
    graphs: dict[str, list[Graph]],
    bert: str,
    bert_layers: int,
    settings: ProbeSettings,
    device: str,
) -> ProbeResults:
    """Train a GAT of each size and the controls, all on one pass of BERT."""
    reader = BertReader.load(bert, device, bert_layers)
    parts, relations = encode_parts(graphs, reader)
    gold = labels_of(parts["test"])
    sizes = sorted(set(product(settings.layers, settings.heads)))

    def score(predicted: Tensor, valid_accuracy: float, **choices: Any) -> ProbeScore:
        scores = relation_scores(predicted, gold, relations)
        macro_f1 = fmean(score.f1 for score in scores.values())
        return ProbeScore(valid_accuracy, accuracy(predicted, gold), macro_f1, scores, **choices)

    def probe(data: Parts, layers: int, heads: int) -> ProbeScore:
        fit = fit_probe(data, layers, heads, settings, device)
        bar.update()
        predicted = fit.probe.predict(parts["test"])
        return score(
            predicted, fit.valid_accuracy, layers=layers, heads=heads, lr=fit.lr, epoch=fit.epoch
        )

    with tqdm(desc="probes", total=len(sizes) + 2, disable=None, leave=False) as bar:
        gat = [probe(parts, *size) for size in sizes]
        best = max(range(len(gat)), key=lambda index: gat[index].valid_accuracy)
        no_gat = probe(parts, 0, 0)
        noise = {name: shuffle_labels(parts[name], settings.seed) for name in ("train", "valid")}
        shuffled = probe(noise, *sizes[best])
    commonest = labels_of(parts["train"]).bincount().argmax()
    return ProbeResults(
        relations=gat[best].relations,
        best=best,
        gat=gat,
        no_gat=no_gat,
        shuffled=shuffled,
        majority=score(commonest.expand_as(gold), accuracy(commonest, labels_of(parts["valid"]))),
        sentences={name: len(part) for name, part in parts.items()},
        bert=bert,
        bert_layers=reader.layers,
        settings=settings,
    )


def relation_scores(
    predicted: Tensor, gold: Tensor, names: Sequence[str]
) -> dict[str, RelationScore]:
    """The F1 of each relation in `gold`, commonest first. The tensors [E] index `names`."""
    counts = (
        x.bincount(minlength=len(names)).tolist()
        for x in (gold, predicted, gold[predicted == gold])
    )
    rows = sorted(zip(names, *counts), key=lambda row: -row[1])
    return {
        name: RelationScore(200 * right / (count + said), count)
        for name, count, said, right in rows
        if count
    }
