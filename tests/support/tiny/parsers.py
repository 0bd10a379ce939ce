"""Trains real Stanza and HanLP models, so small that each takes seconds and parses badly."""

import contextlib
import io
import json
import logging
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import torch

from fairseq_syntax.parsers import ParserSettings
from fairseq_syntax.syntax.conllu import read_graphs

GENERATOR = Path(__file__).parents[3] / "examples/common/synthetic/generate.py"
NO_DROPOUT = "--dropout 0 --word_dropout 0"
TINY_LSTM = (
    "--no_pretrain --no_char --hidden_dim 16 --deep_biaff_hidden_dim 16 --word_emb_dim 16 "
    "--tag_emb_dim 8 --num_layers 1 --word_cutoff 1 --optim adam --lr 0.03 --no_second_optim "
    f"--max_steps 30 --eval_interval 30 {NO_DROPOUT}"
)


def build_stanza_dependency_model(folder: Path, lang: str = "de") -> ParserSettings:
    """A tokeniser, an expander of `im` and `am`, a tagger and a parser, for synthetic German."""
    from stanza.models import mwt_expander, parser, tagger, tokenizer

    folder.mkdir(parents=True, exist_ok=True)
    with _treebank() as data:
        train, dev = data / "train.de.conllu", data / "valid.de.conllu"
        files = ["--train_file", train, "--eval_file", dev]

        def fit(module, name, flags, *paths):
            where = ["--save_dir", data, "--save_name", f"{name}.pt", *paths]
            common = f"--lang {lang} --shorthand {lang}_tiny --device cpu {flags}".split()
            module.main(common + [str(part) for part in where])
            (folder / f"{name}.pt").write_bytes((data / f"{name}.pt").read_bytes())

        flags = (
            "--emb_dim 16 --hidden_dim 16 --steps 100 --eval_steps 1000 --batch_size 8 --lr0 0.03 "
            "--max_seqlen 100 --dropout 0 --unit_dropout 0.02 --feat_dropout 0 --tok_noise 0 "
            "--feat_unit_dropout 0 --split_mwt_prob 0 --comma_glue_prob 0 --comma_typo_prob 0"
        )
        fit(tokenizer, "tokenize", flags, *_tokeniser_files(train))
        mwt_files = ["--train_file", train, "--eval_file", train, "--gold_file", train]
        fit(mwt_expander, "mwt", "--dict_only", *mwt_files)
        fit(
            tagger,
            "pos",
            f"{TINY_LSTM} --composite_deep_biaff_hidden_dim 4 --batch_size 16",
            *files,
        )
        flags = f"{TINY_LSTM} --deep_biaff_output_dim 8 --batch_size 200 --no_checkpoint"
        fit(parser, "depparse", flags, *files)
    return ParserSettings("stanza", lang, str(folder))


def add_stanza_constituency_model(folder):
    """Add an untrained constituency parser: Stanza's training loop needs Java."""
    from stanza.models import constituency_parser
    from stanza.models.common.foundation_cache import FoundationCache
    from stanza.models.common.pretrain import Pretrain, PretrainedWordVocab
    from stanza.models.constituency import parser_training, tree_reader

    with _treebank() as data:
        vocabulary, vectors = (
            PretrainedWordVocab(["der", "die"], lower=True),
            folder / "pretrain.pt",
        )
        Pretrain(vocab=vocabulary, emb=torch.randn(len(vocabulary), 4)).save(str(vectors))
        flags = (
            "--no_retag --no_multistage --hidden_size 8 --num_lstm_layers 1 --device cpu "
            "--delta_embedding_dim 4 --tag_embedding_dim 4 --transition_embedding_dim 4 "
            "--transition_hidden_size 4 --shorthand de_tiny --no_check_valid_states"
        )
        paths = ["--wordvec_pretrain_file", str(vectors), "--save_dir", str(data)]
        args = constituency_parser.parse_args(flags.split() + paths)
        trees = tree_reader.read_treebank(str(data / "valid.en.tree"))
        trainer, *_ = parser_training.build_trainer(args, trees, trees, [], FoundationCache(), None)
        trainer.save(str(folder / "constituency.pt"), save_optimizer=False)


def build_hanlp_models(folder):
    """Folders `multi`, like the multilingual models; `split`, like the Chinese; and three alone."""
    from hanlp.common.dataset import SortingSamplerBuilder
    from hanlp.components.mtl.multi_task_learning import MultiTaskLearning
    from hanlp.components.mtl.tasks.constituency import CRFConstituencyParsing
    from hanlp.components.mtl.tasks.dep import BiaffineDependencyParsing
    from hanlp.components.mtl.tasks.pos import TransformerTagging
    from hanlp.components.mtl.tasks.tok.tag_tok import TaggingTokenization
    from hanlp.components.mtl.tasks.ud import UniversalDependenciesParsing
    from hanlp.components.parsers.biaffine.biaffine_dep import BiaffineDependencyParser
    from hanlp.components.parsers.constituency.crf_constituency_parser import CRFConstituencyParser
    from hanlp.components.parsers.ud.ud_parser import UniversalDependenciesParser
    from hanlp.layers.embeddings.contextual_word_embedding import ContextualWordEmbedding

    # HanLP trains with an optimiser that transformers has dropped. Parsing does not need it.
    optimiser = mock.patch("transformers.optimization.AdamW", _adamw, create=True)
    with _treebank() as data, optimiser:
        graphs = list(read_graphs(data / "valid.de.conllu"))
        bert = _build_bert(folder / "bert", {word for graph in graphs for word in graph.words})
        conllu, trees = str(data / "lemmas.conllu"), str(data / "trees.txt")
        # The joint UD parser needs many lemmas and features, and any will do.
        text = (data / "valid.de.conllu").read_text("utf-8")
        _write(conllu, re.sub(r"(?m)^(\d+)(\t\S+)\t_(\t\S+\t_)\t_", r"\1\2\t\1\3\tA=\1", text))
        words, tags = str(data / "words.txt"), str(data / "tags.tsv")
        _write(trees, (data / "valid.en.tree").read_text("utf-8").replace("(ROOT", "(TOP"))
        _write(words, "".join(" ".join(graph.words) + "\n" for graph in graphs))
        _write(
            tags, "".join("".join(map("{}\t{}\n".format, g.words, g.tags)) + "\n" for g in graphs)
        )

        def encoder():
            return ContextualWordEmbedding(
                "token", bert, average_subwords=True, max_sequence_length=128
            )

        def task(kind, file, **options):
            return kind(file, file, file, SortingSamplerBuilder(batch_size=8), lr=0.02, **options)

        arcs, spans = {"n_mlp_arc": 8, "n_mlp_rel": 8}, {"n_mlp_span": 8, "n_mlp_label": 8}
        training = {"epochs": 1, "devices": -1, "seed": 1}
        multi = {
            "tok": task(TaggingTokenization, words),
            "ud": task(UniversalDependenciesParsing, conllu, dependencies="tok", **arcs),
            "con": task(CRFConstituencyParsing, trees, dependencies="tok", **spans),
        }
        split = {
            "tok/fine": task(TaggingTokenization, words),
            "tok/coarse": task(TaggingTokenization, words),
            "pos/ctb": task(TransformerTagging, tags, dependencies="tok"),
            "dep": task(BiaffineDependencyParsing, conllu, dependencies="tok", **arcs),
        }
        for name, tasks in (("multi", multi), ("split", split)):
            MultiTaskLearning().fit(encoder(), tasks, str(folder / name), **training)
        training["batch_size"] = 8
        lstm = {"n_embed": 8, "n_lstm_hidden": 8, "n_lstm_layers": 1, "separate_optimizer": True}
        BiaffineDependencyParser().fit(
            conllu, conllu, str(folder / "dep"), **lstm, **arcs, **training
        )
        UniversalDependenciesParser().fit(
            conllu, conllu, str(folder / "ud"), encoder(), mix_embedding=0, **arcs, **training
        )
        CRFConstituencyParser().fit(
            trees, trees, str(folder / "con"), encoder(), **spans, **training
        )
    return folder


@contextlib.contextmanager
def _treebank():
    """A folder of synthetic data to train on, quietly and without disturbing torch's seed."""
    with tempfile.TemporaryDirectory() as folder, torch.random.fork_rng([]):
        sizes = ["--train", "200", "--valid", "16", "--test", "1"]
        subprocess.run([sys.executable, GENERATOR, folder, *sizes], check=True, capture_output=True)
        torch.manual_seed(1)
        random.seed(1)
        logging.disable(logging.WARNING)
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                yield Path(folder)
        finally:
            logging.disable(logging.NOTSET)
            logging.getLogger("stanza").setLevel(logging.WARNING)


def _tokeniser_files(treebank):
    """Stanza labels each character: 1 ends a token, 2 a sentence, 3 a multi-word token."""
    text, labels, expansions = (treebank.with_suffix(end) for end in (".txt", ".labels", ".json"))
    graphs = list(read_graphs(treebank))
    graphs += [graph for graph in graphs if len(graph.words) > len(graph.tokens)] * 3
    rows = [
        "".join(
            "0" * (len(token.text) - 1) + ("3" if token.size > 1 else "1") + "0" * token.space_after
            for token in graph.tokens
        )[: len(graph.text) - 1]
        + "2"
        for graph in graphs
    ]
    _write(text, "\n\n".join(graph.text for graph in graphs))
    _write(labels, "\n\n".join(rows))
    _write(expansions, json.dumps([[["im", ["in", "dem"]], 1], [["am", ["an", "dem"]], 1]]))
    files = ["--txt_file", text, "--label_file", labels, "--mwt_json_file", expansions]
    return [*files, "--dev_txt_file", text, "--dev_label_file", labels]


def _build_bert(folder, words):
    from transformers import BertConfig, BertModel, BertTokenizerFast

    folder.mkdir(parents=True)
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(words)]
    _write(folder / "vocab.txt", "\n".join(pieces) + "\n")
    BertTokenizerFast.from_pretrained(folder, do_lower_case=False).save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 8, "max_position_embeddings": 128}
    config = BertConfig(vocab_size=len(pieces), num_hidden_layers=1, num_attention_heads=1, **sizes)
    BertModel(config).save_pretrained(folder)
    return str(folder)


def _adamw(*args, no_deprecation_warning=None, **options):
    return torch.optim.AdamW(*args, **options)


def _write(path, text):
    Path(path).write_text(text, encoding="utf-8")
