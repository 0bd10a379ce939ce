"""Builds a BERT from the config in the data folder, with or without its pretrained weights."""

import json
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairseq.dataclass import FairseqDataclass

from fairseq_syntax.compat.checkpoints import check_weights_in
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
    from safetensors import SafetensorError

    config = _read_config(config_json)
    if not 0 <= layers <= config.num_hidden_layers:
        raise InputError(f"--bert-layers {layers}: this BERT has {config.num_hidden_layers}")
    config.num_hidden_layers = layers or config.num_hidden_layers
    if weights is None:
        model = transformers.AutoModel.from_config(config, trust_remote_code=False)
    else:
        check_weights_in(Path(weights), "pytorch_model*.bin")
        # We leave out layers and heads on purpose; what must not happen is checked below.
        verbosity = transformers.logging.get_verbosity()
        transformers.logging.set_verbosity_error()
        try:
            model, report = transformers.AutoModel.from_pretrained(
                weights, config=config, output_loading_info=True, trust_remote_code=False
            )
        except pickle.UnpicklingError:
            raise InputError(
                f"the weights of {weights} are damaged, or hold more than tensors; "
                "they were not loaded, since that could run code"
            ) from None
        except (OSError, ValueError, RuntimeError, SafetensorError) as error:
            raise InputError(
                f"cannot load the weights of {weights}; --bert says where they are now. {error}"
            ) from None
        finally:
            transformers.logging.set_verbosity(verbosity)
        if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise InputError(f"{weights} is not the data's BERT: it has no {missing[0]}")
    model.use_kernels = False  # Or on a GPU, transformers 5 would fetch code from the hub.
    model.pooler = None  # It would get no gradient, which stops distributed training.
    return Bert(model.float(), config.hidden_size, frozen)


def _read_config(text: str) -> Any:
    """Only transformers' own classes are used, whatever code or hub kernels the config names."""
    import transformers

    try:
        fields = json.loads(text)
        code = [key for key in fields if key == "auto_map" or "_implementation" in key]
        config = transformers.AutoConfig.for_model(**{k: fields[k] for k in fields.keys() - code})
        if type(config) in transformers.MODEL_MAPPING:
            return config
    except (ValueError, TypeError):
        pass
    raise InputError(
        "BERT's config is damaged, or describes a model that this transformers lacks; "
        "a model's own code is never run"
    )
