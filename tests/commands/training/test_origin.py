"""A stock checkpoint is a backbone, or is exported, only for the data that it was trained on."""

import os
import shutil

import pytest
import torch
from support.commands import FROZEN, build, export, lines
from support.pipelines import write

from fairseq_syntax import InputError
from fairseq_syntax.compat.checkpoints.loading import read_checkpoint
from fairseq_syntax.models.pretrained.origin import check_origin

TREE = "--arch seq2drnn_transformer_small --init-from-transformer"
REFUSED = (InputError, SystemExit)


@pytest.fixture
def data(pipeline):
    return pipeline("iwslt") / "data"


@pytest.fixture
def moved(backbone, tmp_path):
    """`moved(**settings)` is the backbone away from its data, with these settings for its task."""

    def save(**settings):
        state = torch.load(backbone, weights_only=False)
        state["cfg"]["task"] |= {"data": "gone"} | settings
        (tmp_path / "download").mkdir(exist_ok=True)
        torch.save(state, tmp_path / "download/backbone.pt")
        return tmp_path / "download/backbone.pt"

    return save


@pytest.fixture(params=["tagger", "tree decoder", "export"])
def use(request, tmp_path):
    def use(backbone, data):
        if request.param == "export":
            return export(backbone, data, tmp_path / "model")
        return build(data, FROZEN if request.param == "tagger" else TREE, backbone)

    return use


def reversed_dictionary(data, folder):
    path = folder / "dict.en.txt"
    write(path, reversed(lines(data / path.name)))
    return path


def test_the_dictionaries_beside_it_or_in_its_data_folder_are_compared(moved, data, use, tmp_path):
    backbone = moved()
    reversed_dictionary(data, backbone.parent).rename(tmp_path / "dict.en.txt")
    with pytest.raises(REFUSED, match=r"dict\.en\.txt, which is not the target dictionary"):
        use(moved(data=str(tmp_path)), data)
    reversed_dictionary(data, backbone.parent)
    with pytest.raises(REFUSED, match=r"download/dict\.en\.txt, which is not the target"):
        use(moved(), data)


def test_with_nothing_to_compare_its_loss_decides(moved, data, use):
    state = torch.load(backbone := moved(), weights_only=False)
    for name in ("decoder.embed_tokens.weight", "decoder.output_projection.weight"):
        state["model"][name][4:] = state["model"][name][4:].flip(0)
    torch.save(state, other := backbone.with_name("other.pt"))
    with pytest.raises(REFUSED, match=r"hardly better than chance.* dict\.de\.txt and dict\.en"):
        use(other, data)
    assert use(backbone, data)


def test_a_dictionary_of_another_size_is_refused(moved, tree_data):
    with pytest.raises(InputError, match="Are the dictionaries the same"):
        build(tree_data, TREE, moved())


def test_a_data_bin_that_is_newer_than_the_checkpoint_proves_nothing(moved, data, tmp_path):
    vocabularies = build(data, "--arch seq2drnn_small")[0].vocabularies
    backbone = moved(data=str(shutil.copytree(data, tmp_path / "a:b")))
    state = read_checkpoint(backbone)
    assert check_origin(state, backbone, vocabularies)
    os.utime(backbone, (0, 0))
    assert not check_origin(state, backbone, vocabularies)


def test_its_languages_and_its_task_are_checked(moved, data, use, tmp_path):
    (tmp_path / "train.en-de.en.idx").touch()
    for settings, message in (
        ({"source_lang": "en", "target_lang": "de"}, "translates en to de, but .* is de to en"),
        ({"data": str(tmp_path)}, "translates en to de"),
        ({"_name": "translation_multi_simple_epoch"}, "--task translation_multi_simple_epoch"),
    ):
        with pytest.raises(REFUSED, match=message):
            use(moved(**settings), data)
