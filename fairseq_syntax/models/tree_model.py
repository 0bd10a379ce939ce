"""Any encoder under the tree decoder."""

from collections.abc import Mapping
from typing import Any

from fairseq.models import FairseqEncoder

from fairseq_syntax.data.tree_batch import TreeBatch
from fairseq_syntax.data.tree_vocabulary import TreeVocabulary
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.syntax_model import SyntaxModel
from fairseq_syntax.models.vocabulary_check import VocabularyCheck
from fairseq_syntax.modules.embedding import ScaledEmbedding
from fairseq_syntax.modules.tree_decoder import EncoderOut, NodeFeatures, TreeDecoder
from fairseq_syntax.modules.tree_head import TreeHead


class TreeModel(SyntaxModel):
    """What `tree_cross_entropy` trains and TreeSequenceGenerator decodes."""

    def __init__(
        self, encoder: FairseqEncoder, decoder: TreeDecoder, fingerprints: Mapping[str, str]
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder
        self.vocabularies = VocabularyCheck(fingerprints)

    def encode(self, net_input: Mapping[str, Any]) -> EncoderOut:
        return self.encoder.forward_non_torchscript(net_input)

    def forward(self, net_input: Mapping[str, Any], trees: TreeBatch) -> NodeFeatures:
        """The teacher-forced features of every node."""
        return self.decoder(trees, self.encode(net_input))

    def max_positions(self) -> tuple[int, int]:
        return int(self.encoder.max_positions()), int(1e6)


def check_shared_embeddings(cfg: Any, task: Any) -> None:
    """Refuse --share-all-embeddings where the two sides cannot have one table."""
    is_joined = task.source_dictionary == task.target_dictionary
    if not is_joined or cfg.encoder_embed_dim != cfg.decoder_embed_dim:
        raise InputError(
            "--share-all-embeddings needs data made with --joined-dictionary, "
            "and equal --encoder-embed-dim and --decoder-embed-dim"
        )


def build_head(vocabulary: TreeVocabulary, embed_words: ScaledEmbedding, tied: bool) -> TreeHead:
    return TreeHead(
        embed_words.embedding_dim,
        words=embed_words.num_embeddings,
        phrases=len(vocabulary.phrases),
        tags=len(vocabulary.tags),
        tied_words=embed_words.weight if tied else None,
    )
