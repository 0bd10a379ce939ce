"""What we must know about the parsers' and BERT's libraries."""

from unittest import mock

import pytest
import torch
import transformers
from support.tiny.random_graphs import ud_errors, write_graphs

from fairseq_syntax import Graph, InputError
from fairseq_syntax.bert_positions import usable_positions
from fairseq_syntax.parsers import ParserSettings, load_dependency_parser
from fairseq_syntax.syntax.graph import Token


def test_languages_have_one_spelling():
    names = ["zh-CN", "zh_CN", "zho", "ZH", "zh_TW", "eng", "en-GB", "en_XX", "deu", "grc"]
    codes = [*["zh"] * 4, "zh-hant", *["en"] * 3, "de", "grc"]
    assert [ParserSettings("stanza", name).lang for name in names] == codes


def test_stanza_fetches_its_index_again_when_a_checksum_fails():
    stanza = pytest.importorskip("stanza")
    failures = [ValueError("md5 for pos.pt is 1, expected 2"), ConnectionError("no route")]
    with (
        mock.patch.object(stanza, "Pipeline", side_effect=failures) as pipeline,
        pytest.raises(InputError, match=r"no route.*--parser-model DIR"),
    ):
        load_dependency_parser(ParserSettings("stanza", "de"), "cpu")
    assert pipeline.call_args.kwargs["download_method"] == stanza.DownloadMethod.DOWNLOAD_RESOURCES


@pytest.mark.parametrize(
    ("kind", "pad"), [("bert", 0), ("bert", 1), ("roberta", 1), ("roberta", 3)]
)
def test_the_usable_positions_are_all_that_the_model_has(kind, pad):
    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1, "vocab_size": 9}
    config = transformers.AutoConfig.for_model(
        kind, pad_token_id=pad, max_position_embeddings=12, num_hidden_layers=1, **sizes
    )
    model, size = transformers.AutoModel.from_config(config), usable_positions(config)
    model(torch.full((1, size), 5))
    with pytest.raises((IndexError, RuntimeError)):
        model(torch.full((1, size + 1), 5))


def test_our_conllu_passes_uds_validator(tmp_path):
    respelt = Graph(("zu",), (0,), ("root",), ("ADP",), (Token("zum", 1, True),), "zum")
    spaced = Graph.chain(["26\u00a0000", "Euro"])
    path = write_graphs(tmp_path / "parses", [respelt, spaced])
    assert not ud_errors(path)
    assert "# sent_id = 2\n" in path.read_text() and "1-1" not in path.read_text()
    path.write_text(path.read_text().replace("\t_\tADP", "\tADP"))
    assert ud_errors(path)
