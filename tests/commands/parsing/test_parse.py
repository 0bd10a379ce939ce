"""`fairseq-syntax parse`, through the real Stanza and HanLP."""

import gzip
import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from support.small_corpus import write
from support.tiny import parsers as tiny_parsers

from fairseq_syntax import cli
from fairseq_syntax.errors import InputError
from fairseq_syntax.io.lines import read_lines, split_words
from fairseq_syntax.io.writing import locked
from fairseq_syntax.parsers import ParserSettings, load_dependency_parser
from fairseq_syntax.parsers.partial_output import PartialOutput
from fairseq_syntax.parsers.settings import locate_model
from fairseq_syntax.syntax.brackets import read_trees
from fairseq_syntax.syntax.conllu import read_graphs
from fairseq_syntax.syntax.tree import Tree

pytestmark = pytest.mark.filterwarnings("ignore:::stanza", "ignore:::hanlp")

COMMAND = Path(sys.executable).with_name("fairseq-syntax")
PLAIN = ["Der Mann schläft im Garten.", "Hi. Bye.", "Ja", "Die Frau liest den Brief."]
TOO_LONG = " ".join(["Haus"] * 1200)
LINES = [
    *PLAIN,
    "",
    " \t ",
    TOO_LONG,
    "eins\u2028zwei drei\rvier\tfünf",
    "\xa0",
    "\u200b weich\xad _ # \ufffd",
    "( item(s) :-) -LRB- a\\",
    "26\xa0000 你好，世界？ [SEP] 😀😀 a|b=c",
    "x" * 1500,
    "",
]
# The parser, its model and whether the text is pretokenised.
BOTH_KINDS = [
    (*model, given) for model in [("stanza", ""), ("hanlp", "multi")] for given in (False, True)
]
DEPENDENCIES = [
    *BOTH_KINDS,
    ("hanlp", "split", False),
    *(("hanlp", m, True) for m in ("split", "dep", "ud")),
]
CONSTITUENTS = [*BOTH_KINDS, ("hanlp", "con", True)]


@pytest.fixture(scope="module", autouse=True)
def offline():
    def refuse(*args, **options):
        pytest.fail("a local model must not need the network")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", refuse)
        yield


@pytest.fixture(scope="module")
def hanlp_models(tmp_path_factory):
    pytest.importorskip("hanlp")
    return tiny_parsers.build_hanlp_models(tmp_path_factory.mktemp("hanlp"))


@pytest.fixture
def settings(request):
    parser, model, pretokenized = getattr(request, "param", ("stanza", "", False))
    folder = request.getfixturevalue(f"{parser}_models") / model
    return ParserSettings(parser, "de", str(folder), pretokenized)


def each(cases):
    return pytest.mark.parametrize("settings", cases, indirect=True, ids=str)


def arguments(source, output, settings, *flags, kind="dependencies"):
    words = ["parse", source, "-o", output, "--kind", kind, "--lang", settings.lang]
    words += ["--parser", settings.parser, "--parser-model", settings.model, "--device", "cpu"]
    if settings.pretokenized:
        words.append("--pretokenized")
    return [*map(str, (*words, *flags))]


def parse(source, output, *others, **options):
    cli.main(arguments(source, output, *others, **options))
    return output


def refusal(*args, **options):
    with pytest.raises(SystemExit) as stop:
        parse(*args, **options)
    return str(stop.value)


@each(DEPENDENCIES)
def test_one_graph_for_each_line(settings, tmp_path, capsys):
    graphs = list(read_graphs(parse(write(tmp_path / "in", LINES), tmp_path / "out", settings)))
    assert [graph.text for graph in graphs] == [" ".join(split_words(line)) for line in LINES]
    assert [bool(graph.words) for graph in graphs] == [bool(split_words(line)) for line in LINES]
    (stamp,) = {graph.parser for graph in graphs}
    assert str(tmp_path.parent) not in stamp
    assert ParserSettings.from_json(locate_model(stamp, tmp_path / "out")) == settings
    for line, graph in zip(PLAIN, graphs):
        assert not graph.is_fallback
        assert "".join(t.text + " " * t.space_after for t in graph.tokens) == line + " "
    if settings.pretokenized:
        assert [list(graph.words) for graph in graphs] == list(map(split_words, LINES))
    assert graphs[LINES.index(TOO_LONG)].is_fallback

    printed = capsys.readouterr()
    count = sum(graph.is_fallback for graph in graphs)
    assert count <= 3
    assert printed.out.endswith(f"out: lines: {len(LINES)}, fallbacks: {count}\n")
    assert "in, line 7: fallback: it has about 1,200 tokens" in printed.err
    assert sorted(os.listdir(tmp_path)) == ["in", "out"]

    assert load_dependency_parser(settings, "cpu")(LINES) == [
        replace(graph, parser=settings.to_json()) for graph in graphs
    ]
    assert capsys.readouterr().out == ""


@each(CONSTITUENTS)
def test_one_tree_for_each_line_and_preprocess_takes_them(settings, tmp_path):
    write(tmp_path / "train.en", ["A sentence."] * len(LINES))
    source = write(tmp_path / "train.de", LINES)
    output = parse(source, tmp_path / "train.de.tree", settings, kind="constituents")
    texts, trees = list(read_lines(output)), list(read_trees(output))
    assert [text == "(ROOT)" for text in texts] == [not split_words(line) for line in LINES]
    for line, tree in zip(PLAIN, trees):
        assert "".join(tree.words) == line.replace(" ", "")
        assert tree != Tree.flat(tree.words)
    assert trees[LINES.index(TOO_LONG)] == Tree.flat(TOO_LONG.split())

    flags = ["-s", "en", "-t", "de", "--target-trees", "--whole-words"]
    paths = ["--trainpref", str(tmp_path / "train"), "--destdir", str(tmp_path / "data")]
    cli.main(["preprocess", *flags, *paths])
    assert "Garten" in (tmp_path / "data/dict.de.txt").read_text(encoding="utf-8")


def test_stanza_expands_multi_word_tokens_in_raw_text_only(settings):
    [raw] = load_dependency_parser(settings)(PLAIN[:1])
    assert raw.words == ("Der", "Mann", "schläft", "in", "dem", "Garten", ".")
    assert raw.tokens[3] == ("im", 2, True)
    assert raw.tags[:2] == ("DET", "NOUN")
    [given] = load_dependency_parser(replace(settings, pretokenized=True))(["im Garten ."])
    assert given.words == ("im", "Garten", ".")


def test_stanza_reads_its_own_download_folder(settings, tmp_path, monkeypatch):
    resources = {"lang_name": "German", "packages": {"default": {"lemma": "identity"}}}
    for name in ("tokenize", "mwt", "pos", "depparse"):
        (tmp_path / "de" / name).mkdir(parents=True)
        file = shutil.copy(Path(settings.model, f"{name}.pt"), tmp_path / "de" / name / "tiny.pt")
        resources[name] = {"tiny": {"md5": hashlib.md5(file.read_bytes()).hexdigest()}}
        resources["packages"]["default"][name] = "tiny"
    (tmp_path / "resources.json").write_text(json.dumps({"de": resources, "url": str(tmp_path)}))
    monkeypatch.setattr("stanza.resources.common.DEFAULT_MODEL_DIR", str(tmp_path))

    expected = [(graph.words, graph.heads) for graph in load_dependency_parser(settings)(PLAIN)]
    for model in (str(tmp_path), None):
        graphs = load_dependency_parser(replace(settings, model=model))(PLAIN)
        assert [(graph.words, graph.heads) for graph in graphs] == expected
    folder = replace(settings, model=str(tmp_path))
    message = refusal(write(tmp_path / "in", PLAIN), tmp_path / "out", folder, kind="constituents")
    assert "Stanza has no constituency model" in message


def test_hanlp_knows_our_default_models():
    hanlp = pytest.importorskip("hanlp")
    from fairseq_syntax.parsers.hanlp_back_end import CONSTITUENCY_MODELS, MULTILINGUAL_MODEL

    assert {MULTILINGUAL_MODEL, *CONSTITUENCY_MODELS.values()} <= hanlp.pretrained.ALL.keys()


def test_shards_join_up_even_when_gzipped_or_empty(settings, tmp_path):
    source = write(tmp_path / "in", PLAIN[:3])
    shards = [
        parse(source, tmp_path / f"shards/{i}.gz", settings, "--num-shards", 4, "--shard-id", i)
        for i in range(4)
    ]
    whole = parse(source, tmp_path / "new folder/whole", settings).read_bytes()
    assert gzip.decompress(b"".join(shard.read_bytes() for shard in shards)) == whole


def test_a_killed_run_resumes(settings, tmp_path, capsys):
    lines = [f"{PLAIN[i % 4]} {i}" for i in range(240)]
    source, output = write(tmp_path / "in", lines), tmp_path / "out"
    partial, progress = tmp_path / "out.partial", tmp_path / "out.progress"
    job = (source, output, settings, "--batch-size", 1)
    with subprocess.Popen([COMMAND, *arguments(*job)]) as process:
        while not progress.exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert not output.exists()
    done = json.loads(progress.read_text())["lines"]
    assert 0 < done < len(lines)
    with partial.open("a") as file:
        file.write("# text = cut off in the mid")

    assert "different parser settings" in refusal(source, output, replace(settings, lang="en"))
    assert "different --kind" in refusal(*job, kind="constituents")
    write(source, lines[::-1])
    assert "different input" in refusal(*job)
    write(source, lines)

    parse(*job)
    assert f"resuming after {done} of 240 lines" in capsys.readouterr().err
    assert sorted(os.listdir(tmp_path)) == ["in", "out"]
    assert output.read_bytes() == parse(source, tmp_path / "unbroken", *job[2:]).read_bytes()


@pytest.mark.parametrize("notes", [None, "{", "[]"])
def test_overwrite_replaces_another_jobs_work(settings, tmp_path, notes):
    source, output = write(tmp_path / "in", PLAIN), tmp_path / "out"
    PartialOutput(output, {"input": "other"}, False).append("old\n" * 1000, lines=1, fallbacks=0)
    with locked(tmp_path / "out.partial.lock", output):
        assert "another run is writing" in refusal(source, output, settings, "--overwrite")
    if notes:
        (tmp_path / "out.progress").write_text(notes)
    assert "pass --overwrite to start again" in refusal(source, output, settings)
    parse(source, output, settings, "--overwrite")
    assert [graph.text for graph in read_graphs(output)] == PLAIN


def test_mistakes_get_a_message_and_leave_no_files(settings, tmp_path):
    source, output = write(tmp_path / "in", PLAIN), tmp_path / "out"
    (tmp_path / "latin").write_bytes(b"gut\nsch\xf6n\n")
    broken = shutil.copytree(settings.model, tmp_path / "broken")
    (broken / "pos.pt").write_bytes(b"not a model")
    for message, job in {
        "there is no file": (tmp_path / "nothing", output, settings),
        "not a regular file": (source, tmp_path, settings),
        "line 2: the text is not UTF-8": (tmp_path / "latin", output, settings),
        "is the input": (source, source, settings, "--overwrite"),
        "exists; pass --overwrite": (source, tmp_path / "latin", settings),
        "must be from 0 to 1": (source, output, settings, "--num-shards=2", "--shard-id=2"),
        "cpu, cuda or cuda:N": (source, output, settings, "--device", "gpu"),
        "there is no cuda:99": (source, output, settings, "--device", "cuda:99"),
        "no such folder": (source, output, replace(settings, model="no/where")),
        "nor tokenize.pt": (source, output, replace(settings, model=str(tmp_path))),
        f"stanza's model {broken}": (source, output, replace(settings, model=str(broken))),
    }.items():
        assert message in refusal(*job)
    assert sorted(os.listdir(tmp_path)) == ["broken", "in", "latin"]


@pytest.mark.parametrize(
    ("model", "kind", "message"),
    [
        ("dep", "dependencies", "pass --pretokenized"),
        ("con", "dependencies", "CRFConstituencyParser, not a parser of this kind"),
        ("split", "constituents", "no constituency parser"),
        (".", "dependencies", "no config.json"),
        ("NO_SUCH_MODEL", "dependencies", "neither a folder nor a name"),
    ],
)
def test_unfit_hanlp_models_are_refused(hanlp_models, tmp_path, monkeypatch, model, kind, message):
    monkeypatch.chdir(hanlp_models)
    settings = ParserSettings("hanlp", "de", model)
    assert message in refusal(write(tmp_path / "in", PLAIN), tmp_path / "out", settings, kind=kind)


@pytest.mark.parametrize("parser", ["stanza", "hanlp"])
def test_a_missing_parser_names_its_extra_and_nothing_imports_torch(parser, tmp_path):
    script = (
        "import sys; sys.modules.update(stanza=None, hanlp=None, torch=None); "
        "from fairseq_syntax.cli import main; main()"
    )
    settings = ParserSettings(parser, "de", str(tmp_path))
    words = arguments(write(tmp_path / "in", PLAIN), tmp_path / "out", settings)
    result = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("error: ")
    assert result.stderr.endswith(f"pip install '.[{parser}]'\n")


def test_an_unknown_parser_is_refused():
    with pytest.raises(InputError, match="no parser 'malt'"):
        load_dependency_parser(ParserSettings("malt", "de"))
