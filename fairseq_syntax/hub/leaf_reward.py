"""Sets a tree decoder's --leaf-reward from validation data."""

import logging

from sacrebleu.metrics.bleu import BLEUScore

from fairseq_syntax.data.annotation import Needs
from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.options import TreeSearchFlags
from fairseq_syntax.hub.translator import Translator
from fairseq_syntax.tasks.validation_bleu import score_batch

logger = logging.getLogger(__name__)

_SENTENCES, _STEP, _MOST_STEPS = 500, 0.25, 6
_CLOSE_ENOUGH = 0.01  # In the ratio of lengths.
_WORTH_IT = 0.1  # In BLEU.


def tune_leaf_reward(translator: Translator) -> float:
    """Step towards the references' length for as long as that raises BLEU.

    A reward that the user chose for training stays, as does that of a model with no use for one.
    """
    task, reward = translator.task, translator.task.cfg.leaf_reward
    is_tree_decoder = Needs.TARGET_CONSTITUENTS in task.needs and not task.is_parsing
    if not is_tree_decoder or reward != TreeSearchFlags.leaf_reward:
        return reward
    split, models = task.cfg.valid_subset.split(",")[0], [*translator.models]
    try:
        task.load_dataset(split)
    except InputError as error:
        logger.warning("the leaf reward stays at %s: %s", reward, error)
        return reward
    dataset = task.dataset(split)
    indices = dataset.sizes[:, 0].argsort(kind="stable")[:: len(dataset) // _SENTENCES + 1]
    indices, _ = dataset.filter_indices_by_size(indices, task.max_positions())

    def measure(reward: float) -> BLEUScore:
        flags = {"leaf_reward": reward, "max_len_a": 2, "max_len_b": 10}
        generator, outputs, references = task.build_generator(models, flags), [], []
        for sample in translator.batches(dataset, indices):
            outputs += [best["tokens"] for best, *_ in generator.generate(models, sample)]
            references += [*sample["target"]]
        return score_batch(task, outputs, references)

    best = measure(reward)
    step = _STEP if best.sys_len < best.ref_len else -_STEP
    for _ in range(_MOST_STEPS):
        if abs(best.sys_len - best.ref_len) <= _CLOSE_ENOUGH * best.ref_len:
            break
        if (tried := measure(reward + step)).score < best.score + _WORTH_IT:
            break
        best, reward = tried, reward + step
    return reward
