"""Sets a tree decoder's --leaf-reward from validation data."""

import logging

import numpy as np
from sacrebleu.metrics.bleu import BLEU, BLEUScore

from fairseq_syntax.errors import InputError
from fairseq_syntax.generation.options import TreeSearchFlags
from fairseq_syntax.hub.translator import Translator
from fairseq_syntax.metrics.scorer import choose_tokenizer

logger = logging.getLogger(__name__)

_SENTENCES, _STEPS = 500, (0.25, 0.5, 1, 2)
_FEWEST = 100  # Sentences. The BLEU of fewer is mostly chance.
_CLOSE_ENOUGH = 0.01  # In the ratio of lengths.
_WORTH_IT = 0.1  # In BLEU.


def tune_leaf_reward(translator: Translator) -> float:
    """The best by BLEU, of those tried on the way from the default to the references' length.

    A reward that the user chose for training stays.
    """
    task, reward = translator.task, translator.task.cfg.leaf_reward
    if reward != TreeSearchFlags.leaf_reward:
        return reward
    split, models = task.cfg.valid_subset.split(",")[0], [*translator.models]
    try:
        task.load_dataset(split)
    except InputError as error:
        logger.warning("the leaf reward stays at %s: %s", reward, error)
        return reward
    dataset = task.dataset(split)
    indices = np.arange(0, len(dataset), len(dataset) // _SENTENCES + 1)
    indices, _ = dataset.filter_indices_by_size(indices, task.max_positions())
    indices = indices[dataset.num_tokens_vec(indices).argsort(kind="stable")]
    if len(indices) < _FEWEST:
        return reward

    samples = [*translator.batches(dataset, indices)]
    targets = (tokens for sample in samples for tokens in sample["target"].tolist())
    references = [*map(task.vocabularies.target.text, targets)]
    tokenizer = choose_tokenizer(task.cfg.target_lang, references)
    bleu = BLEU(tokenize=tokenizer, force=True, references=[references])

    def measure(reward: float) -> BLEUScore:
        flags = {"leaf_reward": reward, "max_len_a": 2, "max_len_b": 10}
        generator = task.build_generator(models, flags)
        results = (found for sample in samples for found in generator.generate(models, sample))
        return bleu.corpus_score([best["text"] for best, *_ in results], None)

    tried = best = measure(reward)
    sign, chosen = 1 if best.sys_len < best.ref_len else -1, reward
    for step in _STEPS:
        if sign * (tried.ref_len - tried.sys_len) <= _CLOSE_ENOUGH * tried.ref_len:
            break
        if (tried := measure(reward + sign * step)).score > best.score + _WORTH_IT:
            best, chosen = tried, reward + sign * step
    return chosen
