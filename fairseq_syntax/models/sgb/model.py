"""SGBC, SGBD and their baseline (Dai, Sharoff and de Kamps 2023): flags, presets and assembly."""

from dataclasses import dataclass
from typing import Any

from fairseq.dataclass import ChoiceEnum
from fairseq.models import FairseqEncoderDecoderModel
from fairseq.models.transformer import Embedding
from torch import Tensor, nn

from fairseq_syntax.compat.checkpoints.loading import read_checkpoint
from fairseq_syntax.data.annotations.graph_encoder import GraphBatch
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.presets import Switch, option, register_preset
from fairseq_syntax.models.pretrained.bert import BertConfig, build_task_bert
from fairseq_syntax.models.pretrained.shape import model_flags
from fairseq_syntax.models.sgb.decoder import SGBDecoder
from fairseq_syntax.models.sgb.encoder import SGBEncoder
from fairseq_syntax.models.stock_config import check_heads, transformer_config
from fairseq_syntax.models.syntax_model import SyntaxModel, Task, vocabularies_of
from fairseq_syntax.models.vocabulary_check import VocabularyCheck
from fairseq_syntax.modules.graph_attention import GraphAttention

Fusion: Any = ChoiceEnum(["none", "concatenate", "dual", "dual_sum"])
DUAL = ("dual", "dual_sum")
Control: Any = ChoiceEnum(["none", "chain", "random"])


@dataclass
class SGBConfig(BertConfig):
    graph_fusion: Fusion = option("none", "how the decoder reads the graph; the presets set it")
    gat_layers: int = option(2, "layers of graph attention")
    gat_heads: int = option(8, "heads of graph attention")
    gat_edge_labels: Switch = option("off", "give GAT each edge's relation and direction")
    graph_control: Control = option("none", "replace each parse with a chain or a random tree")
    decoder_embed_dim: int = option(512, "width of the decoder and of GAT")
    decoder_ffn_embed_dim: int = option(2048, "width of the feed-forward blocks")
    decoder_layers: int = option(6, "layers of the decoder")
    decoder_attention_heads: int = option(8, "heads of the decoder's attentions")
    dropout: float = option(0.1, "dropout probability, outside BERT")
    attention_dropout: float = option(0.0, "dropout probability of the decoder's attention")
    activation_dropout: float = option(0.0, "dropout probability in its feed-forward blocks")
    share_decoder_input_output_embed: bool = option(False, "tie the target and output embeddings")


class SGBModel(SyntaxModel, FairseqEncoderDecoderModel):
    """BERT and graph attention under a Transformer decoder."""

    @classmethod
    def complete_flags(cls, cfg: Any, task: Task) -> None:
        """A stored run goes on with the kind of dual attention that it has weights for."""
        if cfg.graph_fusion in DUAL and (path := task.restored_checkpoint):
            stored = model_flags(read_checkpoint(path)).get("graph_fusion")
            if stored in DUAL:
                cfg.graph_fusion = stored

    @classmethod
    def build_model(cls, cfg: SGBConfig, task: Task) -> "SGBModel":
        vocabularies = vocabularies_of(task, cfg)
        for heads in ("gat_heads", "decoder_attention_heads"):
            check_heads(cfg, heads, "decoder_embed_dim")
        model = cls(build_sgb_encoder(cfg, task), _build_decoder(cfg, task))
        model.vocabularies = VocabularyCheck(vocabularies.fingerprints(graphs=True))
        return model

    def forward(
        self,
        src_tokens: Tensor,
        src_lengths: Tensor,
        prev_output_tokens: Tensor,
        graph: GraphBatch | None = None,
    ) -> Any:
        encoder_out = self.encoder(src_tokens, src_lengths, graph)
        return self.decoder(prev_output_tokens, encoder_out=encoder_out)


def build_sgb_encoder(cfg: SGBConfig, task: Task) -> SGBEncoder:
    dim, uses_graph = cfg.decoder_embed_dim, cfg.graph_fusion != "none"
    graphs = task.vocabularies.require_graphs(with_parses=uses_graph)
    if not uses_graph and (cfg.graph_control != "none" or cfg.gat_edge_labels == "on"):
        raise InputError(f"{cfg._name} has no graph for --graph-control or --gat-edge-labels")
    if cfg.gat_layers < 1:
        raise InputError("--gat-layers must be at least 1; bert_transformer is the model without")
    bert = build_task_bert(cfg, task)
    gat = graph_ffn = None
    if uses_graph:
        relations = len(graphs.relations) if cfg.gat_edge_labels == "on" else 0
        gat = GraphAttention(bert.width, dim, cfg.gat_layers, cfg.gat_heads, relations, cfg.dropout)
    if cfg.graph_fusion in DUAL:
        wide = cfg.decoder_ffn_embed_dim
        layers = nn.Linear(dim, wide), nn.ReLU(), nn.Linear(wide, dim), nn.LayerNorm(dim)
        graph_ffn = nn.Sequential(*layers)
    edges = "parse" if cfg.graph_control == "none" else str(cfg.graph_control)
    return SGBEncoder(
        task.source_dictionary, bert, gat, graph_ffn, dim=dim, dropout=cfg.dropout, edges=edges
    )


def _build_decoder(cfg: SGBConfig, task: Task) -> SGBDecoder:
    words, dim = task.target_dictionary, cfg.decoder_embed_dim
    config = transformer_config(cfg, task, SGBConfig)
    config.encoder.embed_dim = config.decoder.input_dim = config.decoder.output_dim = dim
    config.decoder.normalize_before = True
    embed_tokens = Embedding(len(words), dim, words.pad())
    fusion = cfg.graph_fusion
    return SGBDecoder(config, words, embed_tokens, dual=fusion in DUAL, projects=fusion == "dual")


SMALL = {
    "decoder_embed_dim": 256,
    "decoder_ffn_embed_dim": 512,
    "decoder_layers": 2,
    "decoder_attention_heads": 4,
    "gat_heads": 4,
}
_FUSIONS = {"bert_transformer": "none", "sgbc": "concatenate", "sgbd": "dual_sum"}
for _name, _fusion in _FUSIONS.items():
    register_preset(_name, SGBModel, SGBConfig, graph_fusion=_fusion)
    register_preset(f"{_name}_small", SGBModel, SGBConfig, graph_fusion=_fusion, **SMALL)
