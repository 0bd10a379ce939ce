"""Other people's vocabularies give the text back, and a swapped or damaged file is noticed."""

import json
import random
import shutil
from itertools import product

import pytest
import sentencepiece
from support import released
from support.commands import generate, lines, preprocess
from support.small_corpus import preprocess_lines, stored_text, write

import fairseq_syntax
from fairseq_syntax import InputError
from fairseq_syntax.data.codecs.dictionaries import load_dictionary, save_dictionary

TEXT = ["The café opens.", "It doesn't close (yet), 你好!", "A well-known  dog <b> sleeps"]
TREES = [
    "(S (NP The café) (VP opens) .)",
    "(S It (VP does n't close (PRN -LRB- yet -RRB-)) , 你好 !)",
    "(S (NP A well - known dog <b>) sleeps)",
]
FILES = {"de": ["eins", "zwei", "drei"], "en": TEXT, "en.tree": TREES}
DATASET_FILES = ["de.bin", "de.idx", "en.tree.bin", "en.tree.idx"]
OPTIONS = {
    "model_type": ["unigram", "bpe", "char", "word"],
    "normalization_rule_name": ["identity", "nmt_nfkc", "nfkc"],
    "user_defined_symbols": ["", "<b>", "n't,dog"],
    "control_symbols": ["", "<sep>"],
    "unk_piece": ["<unk>", "[UNK]"],
    "pad_id": [-1, 3],
    **dict.fromkeys(("add_dummy_prefix", "byte_fallback", "split_by_whitespace"), (True, False)),
    **dict.fromkeys(("remove_extra_whitespaces", "split_digits"), (True, False)),
    "treat_whitespace_as_suffix": [False, False, False, True],
}


def learn(path, text, **options):
    options = {"vocab_size": 330, "hard_vocab_limit": False, "minloglevel": 2} | options
    with path.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(text), model_writer=file, num_threads=1, **options
        )
    return path


@pytest.mark.parametrize("seed", range(40))
def test_any_sentencepiece_model_gives_the_text_back_or_is_refused(seed, tmp_path):
    rng = random.Random(seed)
    options = {name: rng.choice(values) for name, values in OPTIONS.items()}
    seen = [line.replace("é", "e") if options["byte_fallback"] else line for line in TEXT]
    model = learn(tmp_path / "m", seen + FILES["de"], character_coverage=1, **options)
    flags = rng.choice(["", "--target-trees"]), "--sentencepiece-model", model
    if options["treat_whitespace_as_suffix"]:
        with pytest.raises(SystemExit, match="treat_whitespace_as_suffix"):
            preprocess_lines(tmp_path, FILES, *flags)
    else:
        preprocess_lines(tmp_path, FILES, *flags)
        assert stored_text(tmp_path / "data") == [" ".join(line.split()) for line in TEXT]


def test_a_models_own_normalisation_is_reported(tmp_path):
    model = learn(tmp_path / "m", ["fine wine"], normalization_rule_name="nfkc")
    summary = preprocess_lines(
        tmp_path, {"de": ["wine"], "en": ["ﬁne"]}, "--sentencepiece-model", model
    )
    assert "changed by SentencePiece's normalisation" in summary


def test_a_dictionary_with_a_repeated_symbol_stays_loadable(tmp_path):
    path = write(
        tmp_path / "dict", ["<unk> 1 #fairseq:overwrite", "▁a 2", "▁a 1 #fairseq:overwrite"]
    )
    save_dictionary(load_dictionary(path), tmp_path / "again")
    assert lines(tmp_path / "again") == lines(path)


@pytest.mark.parametrize("damage", ["swapped", "cut", "missing"])
def test_a_model_folder_notices_another_sentencepiece_model(tree_model, tmp_path, damage):
    path = shutil.copytree(tree_model, tmp_path / "model") / "sentencepiece.de.model"
    other = path.with_name("sentencepiece.en.model")
    path.write_bytes(other.read_bytes() if damage == "swapped" else path.read_bytes()[:2048])
    if damage == "missing":
        path.unlink()
    with pytest.raises(InputError, match=r"sentencepiece\.de\.model"):
        fairseq_syntax.load(path.parent)


def test_a_folder_without_fingerprints_is_held_against_its_dictionary(tmp_path):
    folder = released.unpack(tmp_path) / "seq2drnn_sync"
    shutil.copy(folder / "sentencepiece.en.model", folder / "sentencepiece.de.model")
    with pytest.raises(InputError, match=r"sentencepiece\.de\.model is not the model that dict"):
        fairseq_syntax.load(folder)


@pytest.mark.parametrize("is_in_its_folder", [True, False])
def test_a_dictionary_is_refused_beside_another_model(
    corpus, tree_data, tmp_path, is_in_its_folder
):
    dictionary = tree_data / "dict.de.txt"
    if not is_in_its_folder:
        dictionary = shutil.copy(dictionary, tmp_path / "words.txt")
    other = learn(tmp_path / "other", lines(corpus / "train.de"), vocab_size=120)
    with pytest.raises(SystemExit, match=r"was not made with the SentencePiece model .*other"):
        preprocess(
            corpus, tmp_path / "data", "--srcdict", dictionary, "--sentencepiece-model", other
        )


@pytest.mark.parametrize(
    ("name", "damage"), [*product(DATASET_FILES, ["cut", "empty", "swapped"]), ("de.bin", "alike")]
)
def test_a_damaged_dataset_is_named(tree_data, tree_checkpoint, tmp_path, name, damage):
    path = shutil.copytree(tree_data, tmp_path / "data") / f"test.de-en.{name}"
    own, other = path.read_bytes(), path.with_name(f"valid.de-en.{name}").read_bytes()
    damaged = {"cut": own[:-9], "empty": b"", "swapped": other, "alike": other[: len(own)]}
    path.write_bytes(damaged[damage])
    with pytest.raises(InputError, match=path.name):
        generate(path.parent, tree_checkpoint, "--score-reference")


@pytest.mark.parametrize(
    "change",
    [{"parser": "stanza"}, {"parser": {"x": 1}}, {"fingerprints": []}, {"pipeline": {"bpe": 1}}],
)
def test_a_mistyped_syntax_json_is_named(tree_model, tmp_path, change):
    path = shutil.copytree(tree_model, tmp_path / "model") / "syntax.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    with pytest.raises(InputError, match=r"syntax\.json"):
        fairseq_syntax.load(path.parent)
