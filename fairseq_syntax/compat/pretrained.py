"""Builds a Hugging Face model from other people's files, and never runs code that they hold."""

import json
import pickle
from typing import Any

from fairseq_syntax.errors import InputError


def read_config(text: str) -> Any:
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


def load_pretrained(kind: Any, name: str, config: Any, failure: str) -> tuple[Any, list[str]]:
    """The model in float32, and the names of the weights that its files lack.

    Args:
        kind: one of transformers' `AutoModel` classes.
        name: a name on the hub, or a folder.
        config: from `read_config`.
        failure: how the error begins if the files cannot be read.
    """
    import transformers
    from safetensors import SafetensorError

    # Layers and heads may be left out on purpose, so the caller judges what is missing.
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        model, report = kind.from_pretrained(
            name, config=config, output_loading_info=True, trust_remote_code=False
        )
    except pickle.UnpicklingError:
        raise InputError(
            f"the weights of {name} are damaged, or hold more than tensors; "
            "they were not loaded, since that could run code"
        ) from None
    except (OSError, EOFError, ValueError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{failure}. {error}") from None
    finally:
        transformers.logging.set_verbosity(verbosity)
    model.use_kernels = False  # Or on a GPU, transformers 5 would fetch code from the hub.
    return model.float(), sorted(report["missing_keys"])
