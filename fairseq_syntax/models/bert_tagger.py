"""A parser for constituents or dependencies: the tagger of `syntax_transformer`, on BERT."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from fairseq_syntax.data.annotations.annotation import Needs
from fairseq_syntax.data.annotations.wordpieces import WordpieceBatch
from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.tagging.one_pass import OnePassParser
from fairseq_syntax.models.presets import option, register_preset
from fairseq_syntax.models.pretrained.bert import BertConfig, build_task_bert
from fairseq_syntax.models.syntax_model import SyntaxModel, Task
from fairseq_syntax.models.vocabulary_check import VocabularyCheck
from fairseq_syntax.modules.dropout import Dropout
from fairseq_syntax.modules.tagging.tagger import Logits, build_tagger


@dataclass
class BertTaggerConfig(BertConfig):
    tagger_hidden_size: int = option(256, "width of the tagger")
    tagger_layers: int = option(2, "BiLSTM layers of the tagger")
    tagger_dropout: float = option(0.2, "dropout probability of the tagger")


class BertTaggerModel(SyntaxModel):
    """It scores a whole sentence in one pass, from the mean of BERT's states for each word."""

    needs = Needs.TARGET_TAGS
    needs_every_tree = True
    criterion = "syntax_cross_entropy"

    def __init__(self, cfg: BertTaggerConfig, task: Task) -> None:
        super().__init__()
        trees, dim = task.vocabularies.require_trees(), cfg.tagger_hidden_size
        self.encoder = build_task_bert(cfg, task)
        self.dropout = Dropout(cfg.tagger_dropout)
        self.project = nn.Linear(self.encoder.width, dim)
        self.tagger = build_tagger(trees, dim, cfg.tagger_layers, cfg.tagger_dropout)
        self.vocabularies = VocabularyCheck(task.vocabularies.fingerprints(trees=True, graphs=True))

    @classmethod
    def build_model(cls, cfg: BertTaggerConfig, task: Task) -> "BertTaggerModel":
        if not getattr(task, "is_parsing", False):
            raise InputError(f"{cfg._name} needs --task constituency_parsing or dependency_parsing")
        return cls(cfg, task)

    def score(self, graph: WordpieceBatch, sentences: Tensor | None = None) -> Logits:
        """For the words of all the sentences, or of those at these places [R]."""
        words, is_word = self.encoder.words(graph, self.project.weight), ~graph["word_padding"]
        if sentences is not None and len(sentences) < len(is_word):
            is_chosen = (is_word.nonzero()[:, :1] == sentences).any(dim=1)
            words, is_word = words[is_chosen], is_word[sentences]
        words = self.project(self.dropout(F.layer_norm(words, words.shape[1:])))
        return self.tagger(words, is_word.sum(dim=1))

    def forward(self, sample: dict[str, Any]) -> tuple[None, None, Logits | None]:
        """As `syntax_transformer` gives it to the criterion, but it makes and cuts no words."""
        parsed = sample["tags"]["sentences"]
        return None, None, self.score(sample["net_input"]["graph"], parsed) if len(parsed) else None

    def build_generator(
        self, models: Sequence[nn.Module], task: Task, args: Any, build_stock: Callable[[], Any]
    ) -> OnePassParser:
        return OnePassParser(task.vocabularies.require_tags(), task.search_options(args))


register_preset("bert_tagger", BertTaggerModel, BertTaggerConfig)
register_preset("bert_tagger_small", BertTaggerModel, BertTaggerConfig, tagger_hidden_size=128)
