"""Count the torch calls and the waits for the device that searches make, side by side.

Each checkpoint decodes the same batches of 16 validation sentences at beam 5. A wait is a call that
needs a tensor's values on the host. The counts do not depend on the machine.
"""

import argparse
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

import fairseq_syntax
from fairseq_syntax.cli.arguments import keep_fairseq_quiet

_WAITS = {
    *("nonzero", "unique", "masked_select", "repeat_interleave", "multinomial", "cpu"),
    *("tolist", "item", "__bool__", "__int__", "__index__", "__float__"),
}
_BATCHES, _SIZE = 8, 16


class Counter(TorchFunctionMode):
    """Asking for a tensor's shape is no call. Indexing with a mask is a wait."""

    calls = waits = 0

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = function.__name__
        index = args[1] if name in ("__getitem__", "__setitem__") else ()
        index = index if isinstance(index, tuple) else (index,)
        self.calls += name not in ("__get__", "__len__", "size", "dim", "numel")
        self.waits += name in _WAITS or any(getattr(x, "dtype", None) == torch.bool for x in index)
        return function(*args, **kwargs or {})


def count(checkpoint: Path, data: Path) -> Counter:
    from fairseq.checkpoint_utils import load_model_ensemble_and_task

    models, _, task = load_model_ensemble_and_task([str(checkpoint)], {"data": str(data)})
    task.load_dataset("valid")
    dataset, counter = task.dataset("valid"), Counter()
    order = np.argsort([len(dataset[i]["source"]) for i in range(len(dataset))], kind="stable")
    generator = task.build_generator(models, Namespace(beam=5, max_len_a=1.5, max_len_b=10))
    for part in np.array_split(order, _BATCHES):
        sample = dataset.collater([dataset[index] for index in part[:_SIZE]])
        with counter:
            task.inference_step(generator, models, sample)
    return counter


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA", help="the data folder")
    parser.add_argument("checkpoints", type=Path, nargs="+", metavar="CKPT")
    args = parser.parse_args()
    keep_fairseq_quiet()
    fairseq_syntax.register()
    for checkpoint in args.checkpoints:
        counter = count(checkpoint, args.data)
        print(f"{checkpoint}\t{counter.calls} calls\t{counter.waits} waits")


if __name__ == "__main__":
    main()
