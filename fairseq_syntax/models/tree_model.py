"""Any encoder under the tree decoder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fairseq.dataclass import FairseqDataclass
from fairseq.models import FairseqEncoder

from fairseq_syntax.data.annotations.annotation import Needs
from fairseq_syntax.data.annotations.tree_batch import TreeBatch
from fairseq_syntax.data.annotations.tree_vocabulary import TreeVocabulary
from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.tree_search.generator import TreeSequenceGenerator
from fairseq_syntax.models.presets import option
from fairseq_syntax.models.syntax_model import SyntaxModel, Task
from fairseq_syntax.models.vocabulary_check import VocabularyCheck
from fairseq_syntax.modules.embedding import ScaledEmbedding
from fairseq_syntax.modules.tree.doubly_recurrent import DoublyRecurrentDecoder, NodeFeatures
from fairseq_syntax.modules.tree.head import TreeHead, TreeLogits
from fairseq_syntax.modules.tree.word_context import EncoderOut


@dataclass
class ControlConfig(FairseqDataclass):
    syntax_control: bool = option(False, "learn balanced trees in place of the real ones")


class TreeModel(SyntaxModel):
    """It decides a tree from the top down, and the leaves are its output.

    Args:
        is_control: it learns balanced trees in place of the real ones.
    """

    needs = Needs.TARGET_CONSTITUENTS
    needs_every_tree = True
    criterion = "tree_cross_entropy"

    def __init__(
        self,
        encoder: FairseqEncoder,
        decoder: DoublyRecurrentDecoder,
        fingerprints: Mapping[str, str],
        is_control: bool = False,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder
        self.vocabularies = VocabularyCheck(fingerprints)
        if is_control:
            self.needs |= Needs.CONTROL

    def encode(self, net_input: Mapping[str, Any]) -> EncoderOut:
        return self.encoder.forward_non_torchscript(net_input)

    def forward(
        self, net_input: Mapping[str, Any], trees: TreeBatch, logits: bool = False
    ) -> NodeFeatures | TreeLogits:
        """The teacher-forced features of every node or, for a criterion, their `logits`.

        Distributed training must see every weight used here, the output layers' too.
        """
        nodes = self.decoder(trees, self.encode(net_input))
        return self.decoder.logits(trees, nodes) if logits else nodes

    def build_generator(
        self, models: Sequence[Any], task: Task, args: Any, build_stock: Callable[[], Any]
    ) -> TreeSequenceGenerator:
        trees = task.vocabularies.require_trees()
        options = task.search_options(args)
        return TreeSequenceGenerator(models, trees, options, task.profile.clitics, task.is_parsing)

    def max_positions(self) -> tuple[int, int]:
        return int(self.encoder.max_positions()), int(1e6)


def check_shared_embeddings(cfg: FairseqDataclass, task: Task) -> None:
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
