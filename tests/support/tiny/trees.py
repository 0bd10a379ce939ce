"""Tiny tree models with random weights, and random batches for them."""

from pathlib import Path
from types import SimpleNamespace

import nltk
import torch
from fairseq.data import Dictionary, data_utils

from fairseq_syntax.data.annotations.tree_batch import collate_trees
from fairseq_syntax.data.annotations.tree_vocabulary import CONTINUES, TreeVocabulary
from fairseq_syntax.data.codecs.segmenter import Segmenter, TextEncoder
from fairseq_syntax.data.folder import DataFolder
from fairseq_syntax.data.vocabularies import Vocabularies
from fairseq_syntax.models.seq2drnn import AttentiveModel, Seq2DRNNConfig, Seq2DRNNModel
from fairseq_syntax.models.tree_transformer import TreeTransformerConfig, TreeTransformerModel
from support.tiny.reference_decoder import Node

# The syntactic connection, the word context and, if it is there, the position prior.
WITH_PRIOR = ("on", "on", "on")
ATTENTIVE = (*WITH_PRIOR, "in seq2drnn_attn")
SWITCHES = [("off", "off"), ("on", "off"), ("off", "on"), WITH_PRIOR, ATTENTIVE, ("on", "on")]
PAD, EOS, UNK = 1, 2, 3


def make_task(words=9, phrases=("NP", "VP", "S")):
    dictionary = Dictionary()
    for index in range(words):
        dictionary.add_symbol(f"▁w{index}")
    text = TextEncoder(Segmenter(None), dictionary)
    trees = TreeVocabulary.build(dictionary, phrases, ["NN", "VB"])
    return SimpleNamespace(
        cfg=SimpleNamespace(max_source_positions=50, max_target_positions=50),
        source_dictionary=dictionary,
        target_dictionary=dictionary,
        tree_vocabulary=trees,
        vocabularies=Vocabularies(DataFolder(Path(), "de", "en"), text, text, trees),
    )


def make_model(task, switches, seed=0, scale=0.6, hidden=7, promise="on"):
    """All sizes differ, so that swapped axes fail. Large weights make every input matter."""
    torch.manual_seed(seed)
    config = Seq2DRNNConfig(
        encoder_embed_dim=5,
        encoder_hidden_size=3,
        decoder_embed_dim=4,
        decoder_hidden_size=hidden,
        syntactic_connection=switches[0],
        word_context=switches[1],
        promise_context="off" if switches == ATTENTIVE else promise,
        position_prior=(*switches, "off")[2],
    )
    kind = AttentiveModel if switches == ATTENTIVE else Seq2DRNNModel
    return _randomised(kind.build_model(config, task), scale)


def make_transformer(task, seed=0, **flags):
    torch.manual_seed(seed)
    sizes = {"embed_dim": 6, "ffn_embed_dim": 5, "layers": 2, "attention_heads": 2}
    sizes = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in sizes.items()}
    config = TreeTransformerConfig(
        **sizes | {"encoder_embed_dim": 4, "promise_context": "on"} | flags, tree_hidden_size=7
    )
    return _randomised(TreeTransformerModel.build_model(config, task), 0.6)


def _randomised(model, scale):
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=scale)
    model.decoder.head.tags.bias.data[CONTINUES] = -30  # Each leaf is a whole word.
    return model.eval()


def random_tree(rng, vocabulary, depth=4):
    def children(depth):
        return [
            Node(rng.randrange(len(vocabulary.phrases)), None, children(depth - 1))
            if depth > 1 and rng.random() < 0.45
            else Node(rng.randrange(UNK, len(vocabulary.words)), rng.randrange(1, 3))
            for _ in range(rng.randint(1, 3))
        ]

    return Node(children=children(depth))


def random_sources(rng, task, count):
    size = len(task.source_dictionary)
    lengths = [rng.randint(1, 6) for _ in range(count)]
    return [torch.tensor([*(rng.randrange(UNK, size) for _ in range(n)), EOS]) for n in lengths]


def make_sample(sources, trees=None, left_pad=True):
    """`trees` are lists of (depth, label, tag) rows."""
    sample = {
        "nsentences": len(sources),
        "net_input": {
            "src_tokens": data_utils.collate_tokens(sources, PAD, left_pad=left_pad),
            "src_lengths": torch.tensor([len(source) for source in sources]),
        },
    }
    if trees is not None:
        encoded = [torch.tensor(list(rows), dtype=torch.long).flatten() for rows in trees]
        sample["trees"] = collate_trees(encoded, EOS, PAD)
        sample["ntokens"] = len(sample["trees"]["leaves"]) + len(sources)
    return sample


def fits_template(tree, template):
    """Whether `tree` has the nodes of `template`, with anything in its holes."""

    def fits(node, wanted):
        if isinstance(wanted, str):
            return node.height() == 2 and node[0] == wanted
        if node.label() != wanted.label():
            return False
        if node.height() == 2:
            return list(wanted) in ([], list(node))
        return not wanted or all_fit(list(node), list(wanted))

    def all_fit(nodes, wanted):
        if wanted and wanted[0] == nltk.Tree("*", []):
            return any(all_fit(nodes[skip:], wanted[1:]) for skip in range(len(nodes) + 1))
        if not nodes or not wanted:
            return not nodes and not wanted
        return fits(nodes[0], wanted[0]) and all_fit(nodes[1:], wanted[1:])

    return fits(nltk.Tree.fromstring(str(tree)), nltk.Tree.fromstring(f"(ROOT {template})"))
