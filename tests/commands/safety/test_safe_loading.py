"""Whatever we load, code in it is refused and does not run. The code here only makes a file."""

import io
import json
import os
import pickle
import shutil
import sys
import tarfile
from argparse import Namespace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from fairseq import checkpoint_utils, utils
from omegaconf import OmegaConf
from support.commands import SGB_SIZES, build, export, generate, preprocess, run, train

import fairseq_syntax
from fairseq_syntax import InputError
from fairseq_syntax.compat.checkpoints.loading import read_checkpoint
from fairseq_syntax.metrics.quality import QualityModel
from fairseq_syntax.models.seq2drnn import Seq2DRNNModel
from fairseq_syntax.parsers import ParserSettings, load_dependency_parser

REFUSED = (InputError, SystemExit)
CONLLU = "test.de.conllu"


class Marker:
    """Code that makes the file `path`, as a pickle or as text."""

    def __init__(self, path):
        self.path, self.source = path, f"open({str(path)!r}, 'w').close()"

    def __reduce__(self):
        return exec, (self.source,)


@pytest.fixture
def code(tmp_path):
    marker = Marker(tmp_path / "ran")
    pickle.loads(pickle.dumps(marker))
    marker.path.unlink()  # So it does run, where nothing stops it.
    yield marker
    assert not marker.path.exists()


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def edit_checkpoint(path, change):
    state = torch.load(path, weights_only=False)
    change(state)
    torch.save(state, path)


# Pickles


@pytest.mark.parametrize("torch_guards", [True, False])
def test_every_way_of_loading_refuses_a_pickle_with_code(v1, code, monkeypatch, torch_guards):
    if not torch_guards:  # As many users of fairseq set it.
        monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    model, data, text, out = v1 / "sgbd", v1 / "data", v1 / CONLLU, v1 / "out"
    bad, command = model / "model.pt", partial(run, "fairseq-syntax")
    edit_checkpoint(bad, lambda state: state.update(extra=code))
    (references := v1 / "test.en").write_text("A dog.\n" * 6)
    for load in (
        lambda: fairseq_syntax.load(model),
        lambda: Seq2DRNNModel.from_pretrained(model),
        lambda: generate(data, bad),
        lambda: export(bad, data, out),
        lambda: command("export", v1 / "sgbd.pt", bad, "--data", data, "-o", out),
        lambda: command("translate", model, text),
        lambda: command("inspect", model, text, "-o", out),
        lambda: command("probe", text, "--valid", text, "--test", text, "--bert", model, "-o", out),
        lambda: command("rsa", model, model, text, "-o", out),
        lambda: command("robustness", model, "--source", text, "--ref", references, "-o", out),
        lambda: command(
            "parse --kind constituents --lang en --parser seq2drnn --parser-model",
            *(model, text, "-o", out),
        ),
        lambda: build(data, "--arch seq2drnn_transformer_small --init-from-transformer", bad),
    ):
        with pytest.raises(REFUSED, match="could run code"):
            load()


def as_tar(code, path):
    """torch's first format, which `weights_only` did not guard before 2.6."""
    with tarfile.open(path, "w") as archive:
        member, data = tarfile.TarInfo("storages"), pickle.dumps(code, protocol=2)
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))


@pytest.mark.parametrize(
    "save",
    [
        torch.save,
        partial(torch.save, pickle_protocol=4),
        partial(torch.save, _use_new_zipfile_serialization=False),
        lambda code, path: path.write_bytes(pickle.dumps(code)),
        lambda _, path: torch.jit.save(torch.jit.script(torch.nn.ReLU()), path),
        as_tar,
    ],
    ids=["zip", "protocol 4", "before zip", "bare", "TorchScript", "tar"],
)
@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore:.*(pickle protocol|TorchScript)")
def test_fairseqs_own_loader_refuses_each_format_without_torchs_help(
    code, tmp_path, monkeypatch, save
):
    save(code, tmp_path / "bad.pt")
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    with pytest.raises(InputError, match=r"could run code|is not a fairseq checkpoint"):
        checkpoint_utils.load_checkpoint_to_cpu(str(tmp_path / "bad.pt"))


@pytest.mark.parametrize("is_zip", [True, False])
def test_settings_and_meters_load_and_only_for_fairseq(v1, is_zip):
    path, meters = v1 / "sgbd.pt", [np.float64(2), np.arange(3), Namespace(a={1}), b"\xff"]
    state = torch.load(path) | {"meters": meters, "half": torch.nn.Parameter(torch.ones(1).half())}
    torch.save(state, path, _use_new_zipfile_serialization=is_zip)
    assert str(read_checkpoint(path)["meters"]) == str(meters)
    assert "eval" not in vars(utils)
    with pytest.raises(pickle.UnpicklingError):
        torch.load(path)
    whole = path.read_bytes()
    for size in (0, 3, 999, 9_999, len(whole) // 2):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match="is damaged"):
            read_checkpoint(path)


@pytest.mark.skipif(np.__version__ < "2", reason="needs the numpy that renamed its modules")
def test_meters_saved_with_numpy_1_load(v1):
    path = v1 / "sgbd.pt"
    state = torch.load(path) | {"bleu": np.float64(2)}
    torch.save(state, path, _use_new_zipfile_serialization=False)
    assert b"numpy._core." in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"numpy._core.", b"numpy.core."))
    assert read_checkpoint(path)["bleu"] == 2


def test_the_meters_of_an_old_fairseq_load_as_data(v1, monkeypatch):
    names = "AverageMeter", "TimeMeter", "StopwatchMeter"
    classes = {name: type(name, (), {"__module__": "fairseq.meters"}) for name in names}
    meters = {name: kind() for name, kind in classes.items()}
    meters["AverageMeter"].sum = torch.tensor(3.0)
    with monkeypatch.context() as old:
        old.setitem(sys.modules, "fairseq.meters", SimpleNamespace(**classes))
        edit_checkpoint(v1 / "sgbd.pt", lambda s: s["extra_state"].update(train_meters=meters))
    assert read_checkpoint(v1 / "sgbd.pt")["extra_state"]["train_meters"]["AverageMeter"].sum == 3


def test_settings_saved_as_a_dictconfig_load_as_data(v1):
    expected = read_checkpoint(v1 / "sgbd.pt")["cfg"]
    edit_checkpoint(v1 / "sgbd.pt", lambda state: state.update(cfg=expected))
    assert b"DictConfig" in (v1 / "sgbd.pt").read_bytes()
    found = read_checkpoint(v1 / "sgbd.pt")["cfg"]
    assert OmegaConf.to_container(found) == OmegaConf.to_container(expected)


# Settings


def test_settings_that_fairseq_would_evaluate_may_hold_only_arithmetic(v1, code):
    flags = "--task translation --arch fconv --max-update 1 --disable-validation"
    flags += " --encoder-embed-dim 4 --decoder-embed-dim 4 --decoder-out-embed-dim 4"
    flags += " --encoder-layers '[(4, 3)] * 2' --decoder-layers '[(4, 3)] + [(4, 1)]'"
    model = export(train(v1 / "data", v1, flags), v1 / "data", v1 / "model")
    assert len(fairseq_syntax.load(model).models[0].encoder.convolutions) == 2
    layers = f"{code.source} or [(4, 3)] * 2"
    edit_checkpoint(
        model / "model.pt", lambda s: setattr(s["cfg"]["model"], "encoder_layers", layers)
    )
    for load in (
        lambda: fairseq_syntax.load(model),
        lambda: Seq2DRNNModel.from_pretrained(model),
        lambda: export(model / "model.pt", v1 / "data", v1 / "again"),
        lambda: generate(v1 / "data", model / "model.pt", "--task translation"),
    ):
        with pytest.raises(REFUSED, match="has the code"):
            load()


def test_a_saved_user_dir_or_target_is_never_followed(v1, code):
    (v1 / "plugin").mkdir()
    (v1 / "plugin/__init__.py").write_text(code.source)
    call = {"_target_": "builtins.exec", "_args_": [code.source]}

    def change(state):
        state["cfg"]["common"]["user_dir"] = str(v1 / "plugin")
        state["cfg"] |= {"tokenizer": call, "bpe": call}

    edit_checkpoint(v1 / "seq2drnn_sync/model.pt", change)
    again = export(v1 / "seq2drnn_sync/model.pt", v1 / "data", v1 / "again")
    for load in (fairseq_syntax.load, Seq2DRNNModel.from_pretrained):
        assert load(v1 / "seq2drnn_sync").translate("Der Hund", beam=1, max_len_b=5).text
    assert read_checkpoint(again / "model.pt")["cfg"].common.user_dir is None


# BERT


def add_remote_code(folder, config, code, monkeypatch, **changes):
    """The folder's own classes, and a user who would agree to run them."""
    (folder / "own.py").write_text(code.source)
    classes = dict.fromkeys(("AutoConfig", "AutoModel"), "own.Own")
    edit_json(folder / config, auto_map=classes, _name_or_path=str(folder), **changes)
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n" * 9))
    cache = str(code.path.with_name("modules"))
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", cache)
    monkeypatch.syspath_prepend(cache)


def test_a_model_folders_bert_never_uses_code_of_its_own(v1, code, monkeypatch):
    model, config = v1 / "sgbd", "bert.config.json"
    add_remote_code(model, config, code, monkeypatch, _attn_implementation_internal="own")
    bert = fairseq_syntax.load(model).models[0].encoder.bert.model
    assert bert.config._attn_implementation in ("eager", "sdpa")
    for kind in ("own", "blip_text_model"):  # The last has a config, no model.
        edit_json(model / config, model_type=kind)
        with pytest.raises(InputError, match="own code is never run"):
            fairseq_syntax.load(model)


def test_berts_weights_with_code_or_cut_short_are_refused(graph_data, bert, code, tmp_path):
    own = shutil.copytree(bert, tmp_path / "bert")
    os.truncate(own / "model.safetensors", 999)
    with pytest.raises(InputError, match="cannot load the weights"):
        build(graph_data, "--arch sgbd_small", SGB_SIZES, "--bert", own)
    (own / "model.safetensors").unlink()
    for save in (torch.save, as_tar):
        save(code, own / "pytorch_model.bin")
        with pytest.raises(InputError, match=r"could run code|cannot load the weights"):
            build(graph_data, "--arch sgbd_small", SGB_SIZES, "--bert", own)


def test_a_bert_or_quality_model_that_needs_its_own_code_is_refused(
    corpus, bert, code, tmp_path, monkeypatch
):
    own = shutil.copytree(bert, tmp_path / "bert")
    (own / "model.safetensors").unlink()
    torch.save(code, own / "pytorch_model.bin")
    with pytest.raises(InputError, match=r"could run code|cannot load the quality model"):
        QualityModel(str(own))
    add_remote_code(own, "config.json", code, monkeypatch, model_type="own")
    for load in (
        lambda: preprocess(corpus, tmp_path / "data", "--source-graphs --bert", own),
        lambda: QualityModel(str(own)),
    ):
        with pytest.raises(REFUSED, match="trust_remote_code"):
            load()


# Parsers


def translate_with_parser(v1, name):
    """Raw text through the graph model, with the parser that lies in its folder."""
    settings = {"parser": name, "lang": "de", "model": "./parser", "pretokenized": True}
    edit_json(v1 / "sgbd/syntax.json", parser=settings)
    return fairseq_syntax.load(v1 / "sgbd").translate("Der Hund")


def test_a_stanza_model_with_code_in_a_model_folder_is_refused(v1, code):
    pytest.importorskip("stanza")
    (v1 / "sgbd/parser").mkdir()
    for name in ("pos.pt", "depparse.pt"):
        torch.save({"config": code}, v1 / "sgbd/parser" / name)
    with pytest.raises(InputError, match=r"could run code|stanza's model .*UnpicklingError"):
        translate_with_parser(v1, "stanza")


def test_a_hanlp_model_with_code_in_a_model_folder_is_refused(v1, code, monkeypatch):
    pytest.importorskip("hanlp")
    (folder := v1 / "sgbd/parser").mkdir()
    (folder / "own_parser.py").write_text(code.source)
    monkeypatch.syspath_prepend(folder)
    parser = {
        "classpath": "hanlp.components.parsers.biaffine.biaffine_dep.BiaffineDependencyParser"
    }
    for config in (
        {"classpath": "own_parser.Parser"},
        parser | {"embed": {"classpath": "own_parser.Embedding"}},
        parser | {"embed": {"classpath": "hanlp.utils.io_util.Path"}},  # Only imported there.
        parser | {"embed": {"classpath": "hanlp.layers.embeddings.word2vec.Word2VecEmbedding"}},
        parser | {"pretrained_embed": "vectors.txt"},
        parser | {"embed": {"transformer_args": {"trust_remote_code": True}}},
    ):
        (folder / "config.json").write_text(json.dumps(config))
        with pytest.raises(InputError, match="could run code"):
            translate_with_parser(v1, "hanlp")
    (folder / "config.json").write_text(json.dumps(parser))
    (folder / "tok").mkdir()
    for vocabulary in (folder / "vocabs.json", folder / "tok/fine_vocabs.json"):
        vocabulary.write_text(json.dumps({"rel": {"type": "own_parser.Vocab", "idx_to_token": []}}))
        with pytest.raises(InputError, match="could run code"):
            translate_with_parser(v1, "hanlp")
        vocabulary.unlink()


def test_a_parser_that_asks_to_run_code_gets_no_answer_from_standard_input(monkeypatch):
    pytest.importorskip("stanza")
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    monkeypatch.setattr("stanza.Pipeline", lambda **_: input("Run its code? "))
    with pytest.raises(InputError, match="EOFError"):
        load_dependency_parser(ParserSettings("stanza", "de"))
    assert input() == "y"
