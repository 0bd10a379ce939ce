"""What all tree decoders share: the two recurrences of Gū, Shavarani and Sarkar (2018)."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fairseq_syntax.data.annotations.tree_batch import Schedule, TreeBatch, with_known_words
from fairseq_syntax.modules.dropout import Dropout
from fairseq_syntax.modules.embedding import ScaledEmbedding
from fairseq_syntax.modules.tree.attention import Memory
from fairseq_syntax.modules.tree.head import TreeHead, TreeLogits
from fairseq_syntax.modules.tree.late_sibling import LateSibling
from fairseq_syntax.modules.tree.recurrence import Recurrence
from fairseq_syntax.modules.tree.word_context import Context, EncoderOut, WordContext
from fairseq_syntax.modules.tree.word_logits import Factored

_UNKNOWN = 3  # In every fairseq dictionary.


class NodeFeatures(NamedTuple):
    """What the decoder knows at the N nodes of B trees, before their labels."""

    features: Tensor  # [N, F], for the TreeHead
    attention: Tensor  # [N, S]
    words: Tensor | None  # [B, T, ·], the word context's output after each of `previous_words`
    after: Tensor | None  # [N, F], the features after each node's words, for a LateSibling


class DoublyRecurrentDecoder(nn.Module):
    """Gives each node features from its ancestors, its elder siblings and the words to its left.

    `forward` does so for whole gold trees. Search calls the single steps itself. A subclass says
    how the source is read, and sets `head` last, since a stored optimiser knows weights by order.

    Args:
        phrases: the number of phrase labels.
        syntactic_connection: a first child goes on from its parent's fraternal state.
        word_context: what reads the words to the left of the node.
        promise_context: the ancestral recurrence also reads whether each ancestor has a sibling.
        tree_dim, tree_layers: those of the ancestral and fraternal recurrences.
    """

    head: TreeHead
    late_sibling: LateSibling | None

    def __init__(
        self,
        embed_words: ScaledEmbedding,
        phrases: int,
        *,
        source_dim: int,
        hidden_dim: int,
        dropout: float,
        syntactic_connection: bool,
        word_context: WordContext | None,
        promise_context: bool,
        tree_dim: int,
        tree_layers: int,
    ) -> None:
        super().__init__()
        embed_dim = embed_words.embedding_dim
        self.syntactic_connection = syntactic_connection
        self.embed_words = embed_words
        self.embed_phrases = ScaledEmbedding(phrases, embed_dim)
        self.embed_root = nn.Parameter(torch.randn(embed_dim))
        self.ancestral = Recurrence(embed_dim, tree_dim, tree_layers, dropout)
        self.fraternal = Recurrence(embed_dim, tree_dim, tree_layers, dropout)
        self.words = word_context  # Checkpoints know `word_context` by this name.
        self.is_residual = bool(word_context and word_context.is_residual)
        self.bridge = nn.Linear(source_dim, self.ancestral.state_dim)
        self.from_ancestral = nn.Linear(tree_dim, hidden_dim)
        self.from_fraternal = nn.Linear(tree_dim, hidden_dim, bias=False)
        if word_context:
            self.from_words = nn.Linear(word_context.output_dim, hidden_dim, bias=False)
        self.late_sibling = None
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

    def remember(self, encoder_out: EncoderOut) -> Memory | None:
        """What `read_out` needs of the source."""
        return None

    def read_out(
        self,
        total: Tensor,
        left: Context | None,
        sentence: Tensor,
        words_before: Tensor,
        memory: Memory | None,
    ) -> tuple[Tensor, Tensor]:
        """The features [N, F] and attention [N, S] of nodes.

        Args:
            total: [N, H], the sum of the `from_` layers.
            left: the word context of each node.
        """
        raise NotImplementedError

    def forward(self, trees: TreeBatch, encoder_out: EncoderOut) -> NodeFeatures:
        """The features of every node of a batch, with no loop over nodes or sentences."""
        trees, below_root = self.known(trees), self.below_root(encoder_out)
        sentence, words_before = trees["sentence"], trees["words_before"]
        words = left = after = None
        if self.word_context:
            embedded = self.embed_words(trees["previous_words"])
            context = self.word_context.over_words(embedded, encoder_out)
            words, places = context.output, sentence * embedded.size(1) + words_before
            left = context.flatten().select(places)
        labels = self.in_context(self.embed(trees["label"], trees["is_leaf"]), left)

        def run(recurrence: Recurrence, initial: Tensor, order: Schedule, out: nn.Linear) -> Tensor:
            inputs = labels.index_select(0, order["providers"])
            if recurrence is self.ancestral:
                inputs = self.with_promise(inputs, trees["has_sibling"][order["providers"]])
            states = recurrence.over_forest(self.dropout(inputs), initial, order)
            return out(self.dropout(states)).index_select(0, order["read"])

        siblings = trees["connected"] if self.syntactic_connection else trees["fraternal"]
        total = run(self.ancestral, below_root, trees["ancestral"], self.from_ancestral)
        total += run(self.fraternal, torch.zeros_like(below_root), siblings, self.from_fraternal)
        if words is not None:
            from_words = self.from_words(words).flatten(0, 1)
            if late := self.late_sibling:
                ends = places - words_before + trees["words_after"]
                after = late(late.pending(total, labels), from_words.index_select(0, ends))
            total = total + from_words.index_select(0, places)
        memory = self.remember(encoder_out)
        return NodeFeatures(
            *self.read_out(total, left, sentence, words_before, memory), words, after
        )

    def known(self, trees: TreeBatch) -> TreeBatch:
        """A word without an embedding is <unk>, as all are to a parser that is told them."""
        return with_known_words(trees, self.embed_words.num_embeddings, _UNKNOWN)

    def logits(self, trees: TreeBatch, nodes: NodeFeatures) -> TreeLogits:
        """The output layers, over what `forward` gave."""
        trees, head = self.known(trees), self.head
        phrases, leaves, has_sibling = trees["phrases"], trees["leaves"], trees["has_sibling"]
        topology = head.topology(nodes.features)
        if nodes.after is not None:  # Until then, every node is taken to have a sibling.
            topology = torch.stack([topology[:, 0], head.topology(nodes.after)[:, 1]], dim=1)
            has_sibling = torch.ones_like(has_sibling)
        at_leaves = nodes.features.index_select(0, leaves)
        words = [Factored(head.leaf_rows(at_leaves, has_sibling[leaves]), head.leaf_table())]
        ends = None
        if nodes.words is not None and (table := head.next_word_table()) is not None:
            rows, sentences = nodes.words, torch.arange(len(nodes.words), device=leaves.device)
            before = rows[trees["sentence"][leaves], trees["words_before"][leaves]]
            words.insert(0, Factored(before, table))
            ends = Factored(rows[sentences, trees["lengths"]], table)
        return TreeLogits(
            topology=topology,
            phrases=head.phrases.logits(nodes.features[phrases], has_sibling[phrases]),
            words=words,
            ends=ends,
            tags=head.tag(at_leaves, self.embed_words(trees["label"][leaves])),
            attention=nodes.attention,
        )

    def below_root(self, encoder_out: EncoderOut) -> Tensor:
        """The ancestral state [B, state_dim] of ROOT's children.

        Args:
            encoder_out: fairseq's usual output, with states [S, B, C] and padding [B, S].
        """
        states = encoder_out["encoder_out"][0].transpose(0, 1)
        padding = encoder_out["encoder_padding_mask"][0]
        shares = ~padding / (~padding).sum(dim=1, keepdim=True)
        mean = torch.bmm(shares.unsqueeze(1).to(states), states).squeeze(1)
        root = self.embed_root.expand(len(states), -1)
        return self.ancestral.step(root, self.bridge(mean).tanh())

    def embed(self, label: Tensor, is_leaf: Tensor) -> Tensor:
        """[N, E] for word ids where `is_leaf`, and phrase ids elsewhere."""
        words, phrases = self.embed_words(label * is_leaf), self.embed_phrases(label * ~is_leaf)
        return torch.where(is_leaf.unsqueeze(1), words, phrases)

    def in_context(self, vectors: Tensor, left: Context | None) -> Tensor:
        """`vectors` [N, E] of nodes, plus their word context's output if that is residual."""
        return vectors + left.output if self.is_residual and left else vectors

    def with_promise(self, phrases: Tensor, has_sibling: Tensor) -> Tensor:
        """The embeddings [N, E] of phrases, as their children read them."""
        return phrases + has_sibling.unsqueeze(1) * self.promise
