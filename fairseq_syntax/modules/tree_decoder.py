"""The doubly recurrent tree decoder of Gū, Shavarani and Sarkar (2018), with SynC."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairseq_syntax.data.tree_batch import Schedule, TreeBatch, with_known_words
from fairseq_syntax.errors import InputError
from fairseq_syntax.modules.attention import AdditiveAttention, Memory, PositionPrior
from fairseq_syntax.modules.dropout import Dropout
from fairseq_syntax.modules.embedding import ScaledEmbedding
from fairseq_syntax.modules.recurrence import Recurrence
from fairseq_syntax.modules.tree_head import TreeHead, TreeLogits
from fairseq_syntax.modules.word_context import EncoderOut, LSTMContext, WordContext

_UNKNOWN = 3  # In every fairseq dictionary.


class NodeFeatures(NamedTuple):
    """What the decoder knows at N nodes, before their labels."""

    features: Tensor  # [N, E], for the TreeHead
    attention: Tensor  # [N, S]


class TreeDecoder(nn.Module):
    """Gives each node features from its ancestors, its elder siblings and the source.

    `forward` does so for whole gold trees. Search calls the single steps itself.

    Args:
        syntactic_connection: a first child goes on from its parent's fraternal state.
        word_context: what reads the words to the left of the node. True is short for an
            LSTMContext with the sizes of the other two recurrences.
        promise_context: the ancestral recurrence also reads whether each ancestor has a sibling.
        tree_dim, tree_layers: those of the ancestral and fraternal recurrences, if they are not
            `hidden_dim` and `layers`.
        position_prior: attention leans towards the node's own place in the sentence. It needs a
            word context, since only then are a node's earlier words known in every search.
    """

    def __init__(
        self,
        embed_words: ScaledEmbedding,
        head: TreeHead,
        *,
        source_dim: int,
        hidden_dim: int,
        layers: int,
        dropout: float,
        syntactic_connection: bool,
        word_context: bool | WordContext,
        promise_context: bool = False,
        tree_dim: int = 0,
        tree_layers: int = 0,
        position_prior: bool = False,
    ) -> None:
        super().__init__()
        if position_prior and not word_context:
            raise InputError("the position prior needs a word context")
        embed_dim = embed_words.embedding_dim
        self.syntactic_connection = syntactic_connection
        self.embed_words = embed_words
        self.embed_phrases = ScaledEmbedding(head.phrases.out_features, embed_dim)
        self.embed_root = nn.Parameter(torch.randn(embed_dim))
        tree_dim, tree_layers = tree_dim or hidden_dim, tree_layers or layers
        self.ancestral = Recurrence(embed_dim, tree_dim, tree_layers, dropout)
        self.fraternal = Recurrence(embed_dim, tree_dim, tree_layers, dropout)
        if word_context is True:
            word_context = LSTMContext(embed_dim, hidden_dim, layers, dropout)
        self.words = word_context or None  # Checkpoints know `word_context` by this name.
        self.is_residual = bool(word_context and word_context.is_residual)
        self.bridge = nn.Linear(source_dim, self.ancestral.state_dim)
        self.from_ancestral = nn.Linear(tree_dim, hidden_dim)
        self.from_fraternal = nn.Linear(tree_dim, hidden_dim, bias=False)
        if self.word_context:
            self.from_words = nn.Linear(self.word_context.output_dim, hidden_dim, bias=False)
        is_light = self.is_residual or tree_dim < hidden_dim
        attention_dim = -(-hidden_dim // 2) if is_light else hidden_dim
        self.attention = AdditiveAttention(hidden_dim, source_dim, attention_dim)
        self.position_prior = PositionPrior() if position_prior else None
        self.join = nn.Linear(hidden_dim + source_dim, embed_dim)
        self.head = head
        self.dropout = Dropout(dropout)
        # Added to the label of a phrase that has a sibling. It is fixed; its reader learns.
        self.promise: Tensor
        self.register_buffer(
            "promise", (torch.randn if promise_context else torch.zeros)(embed_dim)
        )

    @property
    def word_context(self) -> WordContext | None:
        return self.words

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        """A checkpoint without this vector was trained without the promise context."""
        state.setdefault(f"{prefix}promise", torch.zeros_like(self.promise))
        super()._load_from_state_dict(state, prefix, *args)

    def forward(self, trees: TreeBatch, encoder_out: EncoderOut) -> NodeFeatures:
        """The features of every node of a batch, with no loop over nodes or sentences."""
        trees, (memory, below_root) = self.known(trees), self.begin(encoder_out)
        context = None
        if self.word_context:
            outputs = self.word_context.over_words(
                self.embed_words(trees["previous_words"]), encoder_out
            )
            places = trees["sentence"] * outputs.size(1) + trees["words_before"]
            context = outputs.flatten(0, 1).index_select(0, places)
        labels = self.in_context(self.embed(trees["label"], trees["is_leaf"]), context)

        def run(recurrence: Recurrence, initial: Tensor, order: Schedule, out: nn.Linear) -> Tensor:
            inputs = labels.index_select(0, order["providers"])
            if recurrence is self.ancestral:
                inputs = self.with_promise(inputs, trees["has_sibling"][order["providers"]])
            states = recurrence.over_forest(self.dropout(inputs), initial, order)
            return out(self.dropout(states)).index_select(0, order["read"])

        siblings = trees["connected"] if self.syntactic_connection else trees["fraternal"]
        total = run(self.ancestral, below_root, trees["ancestral"], self.from_ancestral)
        total += run(self.fraternal, torch.zeros_like(below_root), siblings, self.from_fraternal)
        if self.word_context:
            total += self.from_words(outputs).flatten(0, 1).index_select(0, places)
        return self._attend(total.tanh(), context, trees["sentence"], memory, trees["words_before"])

    def known(self, trees: TreeBatch) -> TreeBatch:
        """A word without an embedding is <unk>, as all are to a parser that is told them."""
        return with_known_words(trees, self.embed_words.num_embeddings, _UNKNOWN)

    def logits(self, trees: TreeBatch, nodes: NodeFeatures) -> TreeLogits:
        """The output layers, over what `forward` gave."""
        trees, topology, labels = self.known(trees), self.head.topology(nodes.features), []
        for rows, of_leaves in ((trees["phrases"], False), (trees["leaves"], True)):
            features = nodes.features.index_select(0, rows)
            labels.append(self.head.labels(features, trees["has_sibling"][rows], of_leaves))
        tags = self.head.tag(features, self.embed_words(trees["label"][rows]))
        return TreeLogits(topology, labels[0], labels[1], tags, nodes.attention)

    def begin(self, encoder_out: EncoderOut) -> tuple[Memory, Tensor]:
        """The source to attend to, and the ancestral state [B, state_dim] of ROOT's children.

        Args:
            encoder_out: fairseq's usual output, with states [S, B, C] and padding [B, S].
        """
        states = encoder_out["encoder_out"][0].transpose(0, 1).contiguous()
        padding = encoder_out["encoder_padding_mask"][0]
        shares = ~padding / (~padding).sum(dim=1, keepdim=True)
        mean = torch.bmm(shares.unsqueeze(1).to(states), states).squeeze(1)
        root = self.embed_root.expand(len(states), -1)
        below_root = self.ancestral.step(root, self.bridge(mean).tanh())
        # `join` is linear, so the source's share is taken for each token and not for each node.
        values = F.linear(states, self.join.weight[:, -states.size(2) :], self.join.bias)
        return self.attention.remember(states, padding)._replace(values=values), below_root

    def embed(self, label: Tensor, is_leaf: Tensor) -> Tensor:
        """[N, E] for word ids where `is_leaf`, and phrase ids elsewhere."""
        words, phrases = self.embed_words(label * is_leaf), self.embed_phrases(label * ~is_leaf)
        return torch.where(is_leaf.unsqueeze(1), words, phrases)

    def in_context(self, vectors: Tensor, context: Tensor | None) -> Tensor:
        """`vectors` [N, E] of nodes, plus their word context's output if that is residual."""
        return vectors + context if self.is_residual and context is not None else vectors

    def with_promise(self, phrases: Tensor, has_sibling: Tensor) -> Tensor:
        """The embeddings [N, E] of phrases, as their children read them."""
        return phrases + has_sibling.unsqueeze(1) * self.promise

    def below(
        self, ancestral: Tensor, phrase: Tensor, has_sibling: Tensor, context: Tensor | None
    ) -> Tensor:
        """The ancestral states of the children of N phrases, from those of the phrases."""
        label = self.in_context(self.embed_phrases(phrase), context)
        return self.ancestral.step(self.with_promise(label, has_sibling), ancestral)

    def next_sibling(
        self, fraternal: Tensor, label: Tensor, is_leaf: Tensor, context: Tensor | None
    ) -> Tensor:
        """The fraternal states of the right siblings of N nodes, from those of the nodes."""
        return self.fraternal.step(self.in_context(self.embed(label, is_leaf), context), fraternal)

    def combine(
        self,
        above: Tensor,
        beside: Tensor,
        left: Tensor | None,
        sentence: Tensor,
        memory: Memory,
        words_before: Tensor | None = None,
    ) -> NodeFeatures:
        """The features of N nodes, from the outputs of the two recurrences and the word context."""
        total = self.from_ancestral(above).add_(self.from_fraternal(beside))
        if left is not None:
            total += self.from_words(left)
        return self._attend(total.tanh(), left, sentence, memory, words_before)

    def features(
        self, ancestral: Tensor, fraternal: Tensor, left: Tensor, sentence: Tensor, memory: Memory
    ) -> NodeFeatures:
        """The same from their whole states. For the word context's, its output will do."""
        words = left[:, : self.word_context.output_dim] if self.word_context else None
        above, beside = self.ancestral.output(ancestral), self.fraternal.output(fraternal)
        return self.combine(above, beside, words, sentence, memory)

    look = features  # Its name in release 0.1.

    def _attend(
        self,
        nodes: Tensor,
        context: Tensor | None,
        sentence: Tensor,
        memory: Memory,
        words_before: Tensor | None,
    ) -> NodeFeatures:
        prior = None
        if self.position_prior:
            if words_before is None:
                raise InputError("a model with the position prior needs Decoder.steps")
            prior = self.position_prior(words_before, sentence, memory.padding)
        attended, weights = self.attention(nodes, sentence, memory, prior)
        joined = attended + F.linear(nodes, self.join.weight[:, : nodes.size(1)])
        features = self.dropout(joined.tanh())
        return NodeFeatures(self.in_context(features, context), weights)
