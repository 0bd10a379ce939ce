"""Clears a checkpoint's settings of retired flags, and refuses code among them.

Several stock models pass settings to `eval`, such as fconv's `[(512, 3)] * 20`.
"""

import ast
from argparse import Namespace
from typing import Any

from omegaconf import OmegaConf, open_dict

from fairseq_syntax.errors import InputError

# How the names of those settings end. A test holds this against fairseq's source.
EVALUATED = (
    *("coder_layers", "feature_layers", "aggregator_layers", "character_filters", "_cutoff"),
    *("coder_attention", "self_attention", "gated_attention", "xformers_att_config"),
    *("pretrained", "project_input", "downsample", "left_pad_source", "left_pad_target"),
    *("pipeline_balance", "coder_balance", "pipeline_devices", "coder_devices"),
)
_ARITHMETIC = (ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.BinOp, ast.UnaryOp)
_OUR_TASKS = ("syntax_translation", "constituency_parsing", "dependency_parsing")
# None of these shapes a weight. fairseq would refuse each as an unknown key.
_RETIRED = ("leaf_reward", "length_retries", "distinct_sentences", "steering_edits")


def drop_retired_flags(state: dict[str, Any]) -> None:
    """Delete from a checkpoint's contents the flags that our tasks no longer have."""
    task: Any = (state.get("cfg") or {}).get("task")
    if OmegaConf.is_dict(task) and task.get("_name") in _OUR_TASKS:
        with open_dict(task):
            for name in _RETIRED:
                task.pop(name, None)


def check_settings(value: object, source: str, name: str = "") -> None:
    """The evaluated settings, however deep in `value`, may hold only arithmetic on literals."""
    if OmegaConf.is_config(value):
        value = OmegaConf.to_container(value, resolve=True)
    elif isinstance(value, Namespace):
        value = vars(value)
    if isinstance(value, dict):
        for key, part in value.items():
            check_settings(part, source, str(key))
    elif isinstance(value, list | tuple):
        for part in value:
            check_settings(part, source)
    elif name.endswith(EVALUATED) and not _is_arithmetic(value):
        raise InputError(
            f"{source} has the code {str(value)[:60]!r} among its settings; it was not loaded"
        )


def _is_arithmetic(value: object) -> bool:
    if not isinstance(value, str):  # eval takes bytes too.
        return value is None or isinstance(value, int | float)
    try:
        parts = ast.walk(ast.parse(value.strip() or "0", mode="eval"))
    except (SyntaxError, ValueError):
        return False
    return all(isinstance(part, _ARITHMETIC) for part in parts if isinstance(part, ast.expr))
