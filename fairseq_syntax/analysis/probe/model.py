"""The network that names edges, and its training."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

from fairseq_syntax.analysis.probe.data import Parts, labels_of
from fairseq_syntax.errors import InputError
from fairseq_syntax.modules.graph_attention import GraphAttention

_BATCH_SENTENCES = 16
_DROPOUT = 0.1


@dataclass(frozen=True)
class ProbeSettings:
    """What is tried. Every probe and control gets the same width, rates, epochs and seed."""

    layers: Sequence[int]
    heads: Sequence[int]
    dim: int
    lr: Sequence[float]
    epochs: int
    seed: int

    def __post_init__(self) -> None:
        if any(self.dim % heads for heads in self.heads):
            raise InputError(f"each of --heads must divide --dim, which is {self.dim}")
        if not all(0 < rate <= 1 for rate in self.lr):
            raise InputError("each --lr must be above 0 and at most 1")


class Fit(NamedTuple):
    """A probe at the rate and epoch that were best on validation."""

    valid_accuracy: float
    lr: float
    epoch: int
    probe: "EdgeProbe"


class EdgeProbe(nn.Module):
    """Names an edge from the states of its head and its dependent.

    A word's state is GAT's output or, with 0 layers, a projection of its own vector.
    """

    def __init__(self, width: int, relations: int, dim: int, layers: int, heads: int) -> None:
        super().__init__()
        self.encode = (
            GraphAttention(width, dim, layers, heads, 0, _DROPOUT)
            if layers
            else nn.Linear(width, dim)
        )
        self.norm = nn.Sequential(nn.LayerNorm(dim), nn.Dropout(_DROPOUT))
        self.classify = nn.Sequential(nn.Linear(2 * dim, dim), nn.ReLU(), nn.Linear(dim, relations))

    def forward(self, words: Tensor, edges: Tensor) -> Tensor:
        """Logits [E, relations] for `words` [M, width] and (head, dependent) `edges` [2, E]."""
        if isinstance(self.encode, GraphAttention):
            states = self.encode(words, edges, torch.zeros_like(edges[0]))
        else:
            states = self.encode(words)
        return self.classify(self.norm(states)[edges.T].flatten(1))

    @torch.no_grad()
    def predict(self, part: list[Data]) -> Tensor:
        """The relation [E] of each edge of these sentences, in order."""
        self.eval()
        logits = [self(batch.x, batch.edge_index) for batch in self._batches(part)]
        return torch.cat(logits).argmax(dim=1).cpu()

    def train_epoch(self, part: list[Data], optimizer: torch.optim.Optimizer) -> None:
        self.train()
        for batch in self._batches(part):
            optimizer.zero_grad()
            F.cross_entropy(self(batch.x, batch.edge_index), batch.y).backward()
            optimizer.step()

    def _batches(self, part: list[Data]) -> Iterator[Data]:
        device = next(self.parameters()).device
        loader = DataLoader(part, _BATCH_SENTENCES, shuffle=self.training)
        return (batch.to(device) for batch in loader)


def fit_probe(parts: Parts, layers: int, heads: int, settings: ProbeSettings, device: str) -> Fit:
    """Train at each rate. The test part is not read."""
    train, valid = parts["train"], parts["valid"]
    width, relations = train[0].num_features, int(labels_of(train).max()) + 1
    best = None
    for rate in settings.lr:
        torch.manual_seed(settings.seed)
        probe = EdgeProbe(width, relations, settings.dim, layers, heads).to(device)
        optimizer = torch.optim.AdamW(probe.parameters(), rate)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, settings.epochs)
        for epoch in range(1, settings.epochs + 1):
            probe.train_epoch(train, optimizer)
            schedule.step()
            score = accuracy(probe.predict(valid), labels_of(valid))
            if best is None or score > best.valid_accuracy:
                best = Fit(score, rate, epoch, deepcopy(probe))
    assert best is not None
    return best


def accuracy(predicted: Tensor, gold: Tensor) -> float:
    """From 0 to 100."""
    return 100 * int((predicted == gold).sum()) / len(gold)
