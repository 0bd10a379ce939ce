"""`translate` meets each line's request, or marks the line and finishes the others."""

import json
from dataclasses import replace

import pytest
from fairseq.data import Dictionary
from support.commands import spawn, translate
from support.small_corpus import write

import fairseq_syntax
from fairseq_syntax.data.codecs.pipeline import Pipeline
from fairseq_syntax.text.spacing import detokenise

each_kind = pytest.mark.parametrize("folder", ["stock", "tagger", "tree"], indirect=True)


@pytest.fixture
def sources(sources):
    return sources[:4]


@each_kind
@pytest.mark.parametrize(
    "options",
    [
        {"max_len_a": 0.3, "max_len_b": 1},
        {"match_source_len": True},
        {"match_source_len": True, "constraints": ["dog"]},
        {"min_len": 12, "max_len_a": 0.1, "max_len_b": 2},
    ],
    ids=str,
)
def test_a_sentences_limits_do_not_depend_on_its_batch(model, sources, options):
    sources = ["Hund", *sources]
    alone = [model.translate(source, **options).text for source in sources]
    assert [result.text for result in model.translate(sources, **options)] == alone and all(alone)


@each_kind
def test_the_default_limit_follows_the_source(model):
    sources, codec = ["Hund", "Hund " * 9], model.task.vocabularies.source
    endless = model.translate(sources, unkpen=-99, beam=1)
    for source, result in zip(sources, endless):
        limit = 2 * len(codec.line(source)) + 200
        assert result.text.count("<unk>") == limit and f"limit of {limit} tok" in result.warning


@each_kind
def test_an_output_that_is_cut_off_is_marked_and_fails_the_command(folder, sources, tmp_path):
    source = write(tmp_path / "in", [sources[0], "2024"])
    output, status = translate(folder, source, "--max-len-b 2 --format json")
    cut, whole = map(json.loads, output.splitlines())
    assert "cut off at the limit of 2 tokens" in cut["warning"] and cut["failed"] and cut["text"]
    assert status == 3 and whole["text"] == "2024" and "warning" not in whole
    assert translate(folder, source)[1] == 0


@each_kind
def test_a_term_comes_out_as_it_was_written(model, sources):
    terms = [["{name}"], ["10:30", "NASA"], ["☃", "★"], ["R&D (é)", "a &amp; b"]]
    results = model.translate(sources, constraints=terms, print_alignment=True, max_len_b=60)
    for own, result in zip(terms, results):
        assert all(term in result.text for term in own)
        words = f" {result.text}"
        if any(term[0].isalnum() and words[words.index(term) - 1].isalnum() for term in own):
            assert result.failed and "no word of the output begins" in result.warning
        elif all(f" {term}" in words for term in own):
            assert "no word of" not in str(result.warning)
        assert {j for _, j in result.alignment} <= {*range(len(result.text.split()))}
        if result.tree:
            assert "".join(result.tree.words) == result.text.replace(" ", "")


@each_kind
def test_a_term_that_is_longer_than_the_limit_is_kept(model, sources):
    term = "the dog sees the cat"
    long, free = model.translate(sources[:2], constraints=[[term], []], max_len_b=3)
    assert term in long.text and "cut off" in long.warning and free.text


@pytest.mark.parametrize("folder", ["tagger", "tree"], indirect=True)
def test_a_prefix_goes_with_terms(model, sources):
    prefixes, terms = ["the dog sees", "a", ""], [["old cat"], ["man"], ["dog"]]
    results = model.translate(sources[:3], prefix=prefixes, constraints=terms)
    for prefix, (term,), result in zip(prefixes, terms, results):
        assert result.text.startswith(prefix) and term in result.text


@each_kind
def test_a_request_that_cannot_be_met_costs_only_its_line(folder, model, sources, tmp_path):
    source = write(tmp_path / "in", [f"{sources[0]}\tdog dog dog", f"{sources[1]}\tdog"])
    flags = "--constraints --no-repeat-ngram-size 2 --max-len-b 30 --format json"
    output, status = translate(folder, source, flags)
    refused, met = map(json.loads, output.splitlines())
    assert status == 3 and not refused["text"] and "all that was asked for" in refused["problem"]
    options = {"constraints": ["dog"], "no_repeat_ngram_size": 2, "max_len_b": 30}
    assert met["text"] == model.translate(sources[1], **options).text


@pytest.mark.parametrize("name", ["en", "eng", "en_XX", "EN-us", "tgt"])
def test_moses_gets_a_language_that_it_knows(tagger, name):
    assert detokenise(["it", "doesn", "'t", "."], name) == "it doesn't."
    codec = fairseq_syntax.load(tagger / "model").task.vocabularies.target
    settings = replace(codec.settings, bpe=None, files={})
    (dictionary := Dictionary()).add_symbol("&apos;s")
    renamed = Pipeline(settings, codec.folder, name, dictionary)
    assert renamed.symbols("It doesn't.") == ["it", "doesn", "&apos;t", "."]


def test_bpe_codes_are_read_as_utf_8_in_any_locale(tagger, sources, monkeypatch):
    expected = fairseq_syntax.load(tagger / "model").translate(sources)
    assert not (tagger / "model").joinpath("bpe.de.merges").read_bytes().isascii()
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    done = spawn("fairseq-syntax", "translate", tagger / "model", input="\n".join(sources))
    assert done.stdout.splitlines() == [result.text for result in expected]


@pytest.mark.parametrize("folder", ["stock"], indirect=True)
def test_a_line_that_may_lose_words_fails(model, sources):
    line = " ".join(sources * 2)
    whole, listed = model.translate(line, split_sentences=False), model.nbest(line, 2)[0]
    assert whole.failed and "far longer" in whole.warning
    assert listed.failed and "translated as one" in listed.warning
