"""The report of `fairseq-syntax compare`, opened in a real browser."""

import base64
import json
import os
import random
import shlex
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from support.commands import run

from fairseq_syntax import Tree

SCRIPT = "<script>document.title='ran'</script>"
IMAGE = "\"><img src=x onerror=document.title='ran'>"
NAMES = [f"_$x$ {SCRIPT}", IMAGE, "копия 中文"]
SENTENCE = f"{SCRIPT} {IMAGE} $x$ =1+1 [a] {{{{ 7*7 }}}} &lt; Привет 中文"
FIGURES = ["scores", "length-1", "relations-1", "probe-1", "length-worst-1", "relations-worst-1"]
BROWSER_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Results for a better system and for a copy of the baseline, with markup wherever it fits."""
    folder, rng, size = tmp_path_factory.mktemp("report"), random.Random(1), 40
    rows = f"1\t{SCRIPT}\t_\tX\t_\t_\t0\troot\t_\t_\n2\tb\t_\tX\t_\t_\t1\t{IMAGE}\t_\t_\n\n"
    files = {
        "old": f"{SENTENCE} old\n" * size,
        "new": f"{SENTENCE} {IMAGE}\n" * size,
        "source": rows * size,
        "low": "".join(f"{rng.random()}\n" for _ in range(size)),
        "high": "".join(f"{rng.random() + 0.4}\n" for _ in range(size)),
        "trees": f"{Tree.flat(f'{SENTENCE} {IMAGE}'.split())}\n".replace("(X ", "(S ") * size,
        "probe": json.dumps({"relations": {IMAGE: {"f1": 50}}}),
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        inputs = "old new old --scores low high low --source source --probe probe"
        names = shlex.join(["--names", *NAMES, "--trees", NAMES[1], "trees"])
        run("fairseq-syntax", "compare", inputs, names, "-o out")
    return folder / "out"


@pytest.fixture(scope="module")
def page(folder, tmp_path_factory):
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser and driver):
        pytest.skip("chromium and chromedriver are not both on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*BROWSER_FLAGS, "--no-sandbox"] if is_root else BROWSER_FLAGS:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    alone = shutil.copy(folder / "report.html", tmp_path_factory.mktemp("sent") / "report.html")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as page:
        page.get(alone.as_uri())
        yield page


def texts(page, selector):
    script = "return Array.from(document.querySelectorAll(arguments[0]), node => node.innerText)"
    return page.execute_script(script, selector)


def test_the_folder_has_figures_for_a_paper(folder):
    expected = {"report.html", "results.json", *(f"{name}.pdf" for name in FIGURES)}
    assert {p.name for p in folder.glob("[!.]*") if not p.name.startswith("table-")} == expected


def test_the_report_opens_with_the_answer(page):
    assert texts(page, "h1") == ["Do these outputs differ, and where?"]
    better, copy = texts(page, ".answer h3")
    assert better == f"{NAMES[1]} This output is better than the baseline, by score."
    assert copy == f"{NAMES[2]} This output is identical to the baseline, by score."


def test_the_worst_sentences_are_folded_away_behind_the_plain_figures(page):
    figures = page.find_elements(By.CSS_SELECTOR, "figure img")
    assert [figure.is_displayed() for figure in figures] == ["worst" not in n for n in FIGURES]
    page.find_element(By.CSS_SELECTOR, ".worst summary").click()
    assert all(figure.is_displayed() for figure in figures)
    assert "regression to the mean" in texts(page, ".caveat")[0]


def test_trees_stand_beside_the_examples(page):
    example = page.find_element(By.CLASS_NAME, "example")
    source, old, new = (
        cell.find_elements(By.TAG_NAME, "img") for cell in example.find_elements(By.TAG_NAME, "dd")
    )
    assert not old and new[0].is_displayed()
    for (image,), word in (source, "&lt;script&gt;"), (new, "Привет"):
        assert image.get_property("naturalWidth") > 100
        assert word in base64.b64decode(image.get_attribute("src").partition(",")[2]).decode()


def test_text_stays_text(page):
    assert page.title == f"A comparison with {NAMES[0]}"
    assert not page.find_elements(By.CSS_SELECTOR, "script, [onerror]")
    expected = [f"{SCRIPT} b", f"{SENTENCE} old", f"{SENTENCE} {IMAGE}"]
    assert [text.split("\n")[0] for text in texts(page, ".example dd")[:3]] == expected
    assert texts(page, "mark")[0] == "old"
    page.find_element(By.TAG_NAME, "summary").click()
    assert texts(page, ".groups td.name")[-1] == IMAGE


def test_the_figures_show_and_nothing_is_fetched(page):
    images = page.find_elements(By.CSS_SELECTOR, "figure img")
    assert [image.get_property("naturalWidth") > 400 for image in images] == [True] * len(FIGURES)
    events = [json.loads(entry["message"])["message"] for entry in page.get_log("performance")]
    requests = [e["params"] for e in events if e["method"] == "Network.requestWillBeSent"]
    urls = {r["request"]["url"] for r in requests if r["documentURL"] == page.current_url}
    assert {url for url in urls if not url.startswith("data:")} == {page.current_url}
    assert page.get_log("browser") == []  # A request that the page's policy blocked shows here.
