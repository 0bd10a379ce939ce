"""The settings that are checked for code, against those that fairseq evaluates."""

import ast
from argparse import Namespace
from pathlib import Path

import fairseq
import pytest
from omegaconf import OmegaConf

from fairseq_syntax import InputError
from fairseq_syntax.compat.checkpoints.settings import EVALUATED, check_settings

EVALS = {"eval", "eval_str_list", "eval_str_dict", "eval_bool"}


def test_every_setting_that_fairseq_evaluates_to_build_a_model_or_a_task_is_checked():
    parts = "models", "model_parallel", "modules", "tasks"
    files = (f for part in parts for f in Path(fairseq.__file__).with_name(part).rglob("*.py"))
    names = {
        getattr(call.args[0], "attr", None) or call.args[0].id
        for file in files
        if b"eval" in (source := file.read_bytes())
        for call in ast.walk(ast.parse(source))
        if isinstance(call, ast.Call)
        and ast.unparse(call.func).removeprefix("utils.").removeprefix("options.") in EVALS
    }
    assert {"encoder_layers", "adaptive_softmax_cutoff"} < names
    assert {name for name in names if not name.endswith(EVALUATED)} == {"x"}  # A flag's own type.


@pytest.mark.parametrize("code", ["print(1)", b"1", "[x for x in ()]", "${other}", "f'{1}'"])
def test_code_is_found_at_any_depth(code):
    settings = [{"model": Namespace(inner={"decoder_layers": code})}]
    with pytest.raises(InputError, match=r"model\.pt has the code"):
        check_settings(settings, "model.pt")


def test_interpolated_code_is_found_and_plain_settings_pass():
    with pytest.raises(InputError, match="has the code"):
        check_settings(OmegaConf.create({"a": "print(1)", "pretrained": "${a}"}), "model.pt")
    plain = {"encoder_layers": "[(4, 3)] * 2", "decoder_layers": 6, "save_dir": "run(1)/x"}
    assert check_settings(OmegaConf.create(plain), "model.pt") is None
