"""Scores given trees, for --score-reference."""

from collections.abc import Mapping
from typing import Any

import torch

from fairseq_syntax.data.tree_vocabulary import CONTINUES
from fairseq_syntax.generation.decoder import Decoder
from fairseq_syntax.generation.trace import Forest


def score_trees(ensemble: Decoder, sample: Mapping[str, Any]) -> Forest:
    """The reference trees, with their teacher-forced log-probabilities."""
    trees = ensemble.decoders[0].known(sample["trees"])
    features, attention = ensemble.teacher_force(sample["net_input"], trees)
    is_leaf, has_sibling, label = trees["is_leaf"], trees["has_sibling"], trees["label"]
    leaf, sibling = ensemble.topology(features)
    log_prob = torch.where(is_leaf, leaf[:, 1], leaf[:, 0])
    log_prob += torch.where(has_sibling, sibling[:, 1], sibling[:, 0])
    for rows, of_leaves in ((trees["phrases"], False), (trees["leaves"], True)):
        log_probs = ensemble.labels(features[rows], has_sibling[rows], of_leaves)
        log_prob[rows] += log_probs.gather(1, label[rows].unsqueeze(1)).squeeze(1)
    depth, tag = trees["depth"], trees["tag"]
    nodes = depth, is_leaf, has_sibling, label, log_prob, tag, tag == CONTINUES, attention
    sizes = trees["sentence"].bincount(minlength=len(trees["previous_words"])).tolist()
    return Forest.of([*range(len(sizes))], sizes, *nodes)
