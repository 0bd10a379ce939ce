"""BERT, or any encoder like it, over a batch of windows."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairseq_syntax.data.annotations.annotation import Needs
from fairseq_syntax.data.annotations.wordpieces import Windows, WordpieceBatch

PARAMETER_GROUP = "bert"


class Bert(nn.Module):
    """Gives each piece its state from one window.

    Args:
        model: a `transformers` encoder.
        frozen: it gets no gradients and no dropout, so its output can be cached.
    """

    needs = Needs.SOURCE_WORDPIECES

    def __init__(self, model: nn.Module, width: int, frozen: bool) -> None:
        super().__init__()
        self.model = model.requires_grad_(not frozen)
        self.width = width
        self.frozen = frozen
        for parameter in model.parameters():
            # fairseq copies this attribute to the float32 weights that it keeps under --fp16.
            vars(parameter)["param_group"] = PARAMETER_GROUP
        self.train()

    def train(self, mode: bool = True) -> "Bert":
        return super().train(mode and not self.frozen)

    def forward(self, windows: Windows) -> Tensor:
        """The last layer's states, [B, P, width]."""
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.frozen):
            output = self.model(input_ids=windows["ids"], attention_mask=windows["is_piece"].long())
            return output.last_hidden_state.flatten(0, 1)[windows["read"]]

    def words(self, graph: WordpieceBatch, like: Tensor) -> Tensor:
        """The mean [M, width] of each word's states, which may be cached, in `like`'s precision."""
        pieces = (graph["states"] if "states" in graph else self(graph["windows"])).to(like)
        return F.embedding_bag(graph["word_pieces"], pieces.flatten(0, 1), graph["word_starts"])


def find_bert(model: nn.Module) -> Bert | None:
    return next((module for module in model.modules() if isinstance(module, Bert)), None)
