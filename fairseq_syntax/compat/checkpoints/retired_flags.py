"""Opens the checkpoints whose settings hold flags that our tasks no longer have."""

from typing import Any

from omegaconf import OmegaConf, open_dict

_TASKS = ("syntax_translation", "constituency_parsing", "dependency_parsing")
# None of these shapes a weight. fairseq would refuse each as an unknown key.
_RETIRED = ("leaf_reward", "length_retries", "distinct_sentences", "steering_edits")


def drop_retired_flags(state: dict[str, Any]) -> None:
    """Change a checkpoint's contents in place."""
    task: Any = (state.get("cfg") or {}).get("task")
    if OmegaConf.is_dict(task) and task.get("_name") in _TASKS:
        with open_dict(task):
            for name in _RETIRED:
                task.pop(name, None)
