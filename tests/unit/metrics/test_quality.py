import json
import shutil
from statistics import fmean

import pytest
import sentencepiece
import torch
import transformers
from support.commands import lines, run
from support.tiny.bert import WINDOW, build_bert
from tokenizers.processors import RobertaProcessing

from fairseq_syntax.errors import InputError
from fairseq_syntax.metrics.quality import QualityModel


@pytest.fixture(scope="module")
def encoder(corpus, tmp_path_factory):
    folder = build_bert(tmp_path_factory.mktemp("xlmr"), corpus / "valid.de", "xlm-roberta")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.backend_tokenizer.post_processor = RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.save_pretrained(folder)
    return folder


def add_head(encoder, folder, outputs):
    shutil.copytree(encoder, folder)
    model = transformers.XLMRobertaForSequenceClassification.from_pretrained(
        encoder, num_labels=outputs
    )
    model.save_pretrained(folder)
    return model.eval()


def test_scores_are_the_raw_outputs_of_each_pair_alone(encoder, corpus, tmp_path, caplog):
    model = add_head(encoder, tmp_path / "model", outputs=1)
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    short = [line[: 4 + i] for i, line in enumerate(lines(corpus / "valid.de"))]
    sources, outputs = [*short, "Hund", "Hund " * 99], [*reversed(short), "", "dog"]
    expected = []
    for source, output in zip(sources, outputs):
        texts = [source.rstrip()], [output.rstrip()]  # A line's final spaces change nothing.
        pair = tokenizer(*texts, truncation=True, max_length=WINDOW)["input_ids"]
        assert pair[0].count(tokenizer.sep_token_id) == 3
        expected.append(model(torch.tensor(pair)).logits.item())
    for name, text in (("source", sources), ("output", outputs)):
        (tmp_path / name).write_text("\n".join(text), encoding="utf-8")

    files = [tmp_path / "output", "--source", tmp_path / "source", "--qe-model", tmp_path / "model"]
    with pytest.raises(SystemExit, match=f"1 pairs, first in line 26, .* limit of {WINDOW} pieces"):
        run("fairseq-syntax", "score", *files)
    (tmp_path / "model/model_args.json").write_text(json.dumps({"max_seq_length": WINDOW}))
    results = json.loads(run("fairseq-syntax", "score", *files, "--sentences --json --cpu"))
    assert max(expected) - min(expected) > 0.01
    assert results["sentences"] == [{"qe": pytest.approx(x, abs=1e-5)} for x in expected]
    assert results["qe"] == pytest.approx(fmean(expected), abs=1e-5)
    assert results["signatures"]["qe"].startswith(f"model:{tmp_path / 'model'}|")
    assert f"limit of {WINDOW} pieces" in caplog.text


def test_only_a_trained_head_with_one_output_is_accepted(encoder, tmp_path):
    add_head(encoder, tmp_path / "two", outputs=2)
    add_head(encoder, tmp_path / "bare", outputs=1)
    for path in tmp_path.glob("bare/*token*"):
        path.unlink()
    for folder, message in (
        (encoder, "no trained classifier"),
        (tmp_path / "two", "2 outputs, not one"),
        (tmp_path / "bare", "no tokeniser files|cannot load"),
        (tmp_path, "cannot load"),
    ):
        with pytest.raises(InputError, match=message):
            QualityModel(str(folder))


def test_cut_weights_are_refused_and_the_configs_kernels_are_not_used(encoder, tmp_path):
    add_head(encoder, folder := tmp_path / "model", outputs=1)
    config = json.loads((folder / "config.json").read_bytes())
    (folder / "config.json").write_text(json.dumps(config | {"attn_implementation": "none_such"}))
    assert QualityModel(str(folder)).model.config._attn_implementation in ("sdpa", "eager")
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:500])
    with pytest.raises(InputError, match="cannot load the quality model"):
        QualityModel(str(folder))


def test_a_transquest_folder_loads_and_reads_as_much_as_transquest_does(corpus, tmp_path):
    """Such a folder has no tokenizer.json, only the SentencePiece model."""
    with (tmp_path / "sentencepiece.bpe.model").open("wb") as file:
        options = {"vocab_size": 60, "minloglevel": 2, "model_writer": file}
        sentencepiece.SentencePieceTrainer.train(input=corpus / "valid.de", **options)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.XLMRobertaConfig(
        vocab_size=64, num_hidden_layers=1, max_position_embeddings=514, num_labels=1, **sizes
    )
    transformers.XLMRobertaForSequenceClassification(config).save_pretrained(tmp_path)
    model = QualityModel(str(tmp_path))
    assert model.max_length == 512
    assert model.tokenizer.unk_token_id not in model.tokenizer("der Mann")["input_ids"]
    (tmp_path / "model_args.json").write_text('{"max_seq_length": 80}')
    assert QualityModel(str(tmp_path)).max_length == 80
