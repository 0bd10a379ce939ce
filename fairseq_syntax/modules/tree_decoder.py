"""The tree decoder of Gū, Shavarani and Sarkar (2018), in which each node attends to the source."""

from torch import Tensor, nn
from torch.nn import functional as F

from fairseq_syntax.errors import InputError
from fairseq_syntax.modules.embedding import ScaledEmbedding
from fairseq_syntax.modules.tree.attention import AdditiveAttention, Memory, PositionPrior
from fairseq_syntax.modules.tree.doubly_recurrent import DoublyRecurrentDecoder
from fairseq_syntax.modules.tree.head import TreeHead
from fairseq_syntax.modules.tree.word_context import Context, EncoderOut, LSTMContext, WordContext


class TreeDecoder(DoublyRecurrentDecoder):
    """h = tanh(U_a a + U_f f + U_w w), and a node's features join h with what h attends to.

    Args:
        word_context: True is short for an LSTMContext of `hidden_dim` and `layers`.
        tree_dim, tree_layers: by default, `hidden_dim` and `layers`.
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
        if position_prior and not word_context:
            raise InputError("the position prior needs a word context")
        embed_dim, tree_dim = embed_words.embedding_dim, tree_dim or hidden_dim
        if word_context is True:
            word_context = LSTMContext(embed_dim, hidden_dim, layers, dropout)
        super().__init__(
            embed_words,
            head.phrases.out_features,
            source_dim=source_dim,
            hidden_dim=hidden_dim,
            dropout=dropout,
            syntactic_connection=syntactic_connection,
            word_context=word_context or None,
            promise_context=promise_context,
            tree_dim=tree_dim,
            tree_layers=tree_layers or layers,
        )
        is_light = self.is_residual or tree_dim < hidden_dim
        attention_dim = -(-hidden_dim // 2) if is_light else hidden_dim
        self.attention = AdditiveAttention(hidden_dim, source_dim, attention_dim)
        self.position_prior = PositionPrior() if position_prior else None
        self.join = nn.Linear(hidden_dim + source_dim, embed_dim)
        self.head = head

    def remember(self, encoder_out: EncoderOut) -> Memory:
        states = encoder_out["encoder_out"][0].transpose(0, 1).contiguous()
        padding = encoder_out["encoder_padding_mask"][0]
        # `join` is linear, so the source's share is taken for each token and not for each node.
        values = F.linear(states, self.join.weight[:, -states.size(2) :], self.join.bias)
        return self.attention.remember(states, padding)._replace(values=values)

    def read_out(
        self,
        total: Tensor,
        left: Context | None,
        sentence: Tensor,
        words_before: Tensor,
        memory: Memory | None,
    ) -> tuple[Tensor, Tensor]:
        assert memory
        nodes, prior = total.tanh(), None
        if self.position_prior:
            prior = self.position_prior(words_before, memory.padding[sentence])
        attended, weights = self.attention(nodes, sentence, memory, prior)
        joined = attended + F.linear(nodes, self.join.weight[:, : nodes.size(1)])
        return self.in_context(self.dropout(joined.tanh()), left), weights
