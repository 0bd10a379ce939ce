"""Builds a BERT from the config in the data folder, with or without its pretrained weights."""

from dataclasses import dataclass

from fairseq.dataclass import FairseqDataclass

from fairseq_syntax.compat.pretrained import load_pretrained, read_config
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.presets import option
from fairseq_syntax.models.syntax_model import Task
from fairseq_syntax.modules.bert import Bert


@dataclass
class BertConfig(FairseqDataclass):
    bert: str = option("", "where BERT's weights are (default: where preprocess found them)")
    bert_layers: int = option(0, "keep only BERT's first N layers (default: all)")
    freeze_bert: bool = option(False, "never train BERT")


def build_task_bert(cfg: BertConfig, task: Task) -> Bert:
    """The BERT of the task's data. Pretrained weights are read on a fresh start only."""
    tokenizer = task.vocabularies.require_graphs().bert
    weights = (cfg.bert or tokenizer.spec.name) if task.is_fresh_start else None
    return build_bert(tokenizer.config, weights, cfg.bert_layers, cfg.freeze_bert)


def build_bert(config_json: str, weights: str | None, layers: int, frozen: bool) -> Bert:
    """The encoder, without its pooler.

    Args:
        weights: a name on the hub or a folder; None when a checkpoint will supply them.
        layers: keep this many of the first layers; 0 keeps all.
    """
    import transformers

    config = read_config(config_json)
    if not 0 <= layers <= config.num_hidden_layers:
        raise InputError(f"--bert-layers {layers}: this BERT has {config.num_hidden_layers}")
    config.num_hidden_layers = layers or config.num_hidden_layers
    if weights is None:
        model = transformers.AutoModel.from_config(config, trust_remote_code=False)
        model.use_kernels = False  # As in `load_pretrained`.
    else:
        failure = f"cannot load the weights of {weights}; --bert says where they are now"
        model, missing = load_pretrained(transformers.AutoModel, weights, config, failure)
        if missing := [key for key in missing if "pooler" not in key]:
            raise InputError(f"{weights} is not the data's BERT: it has no {missing[0]}")
    model.pooler = None  # It would get no gradient, which stops distributed training.
    return Bert(model.float(), config.hidden_size, frozen)
