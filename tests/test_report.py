"""The report of `fairseq-syntax compare`, opened in a real browser."""

import json
import os
import random
import shlex
import shutil

import pytest
from commands import run
from selenium import webdriver
from selenium.webdriver.common.by import By

SCRIPT = "<script>document.title='ran'</script>"
IMAGE = "\"><img src=x onerror=document.title='ran'>"
NAMES = [f"_$x$ {SCRIPT}", IMAGE, "копия 中文"]
SENTENCE = f"{SCRIPT} {IMAGE} $x$ =1+1 [a] {{{{ 7*7 }}}} &lt; Привет 中文"
FIGURES = ["scores", "length-1", "relations-1", "probe-1"]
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
        "probe": json.dumps({"relations": {IMAGE: {"f1": 50}}}),
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        inputs = "old new old --scores low high low --source source --probe probe"
        run("fairseq-syntax", "compare", inputs, "--names", shlex.join(NAMES), "-o out")
    return folder / "out"


@pytest.fixture(scope="module")
def page(folder, tmp_path_factory):
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser and driver):
        pytest.skip("chromium and chromedriver are not both on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in BROWSER_FLAGS + ["--no-sandbox"] * is_root:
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
    assert {path.name for path in folder.iterdir()} == expected


def test_the_report_opens_with_the_answer(page):
    assert texts(page, "h1") == ["Did syntax help, and where?"]
    better, copy = texts(page, ".answer h3")
    assert better == f"{NAMES[1]} Yes: it is better than the baseline."
    assert copy == f"{NAMES[2]} No: its translations are identical to the baseline's."
    assert "regression to the mean" in texts(page, ".caveat")[0]


def test_text_stays_text(page):
    assert page.title == f"Did syntax help? A comparison with {NAMES[0]}"
    assert not page.find_elements(By.CSS_SELECTOR, "script, [onerror]")
    expected = [f"{SCRIPT} b", f"{SENTENCE} old", f"{SENTENCE} {IMAGE}"]
    assert texts(page, ".example dd")[:3] == expected
    assert texts(page, "mark")[0] == "old"
    page.find_element(By.TAG_NAME, "summary").click()
    assert texts(page, "details td.name")[-1] == IMAGE


def test_the_figures_show_and_nothing_is_fetched(page):
    images = page.find_elements(By.TAG_NAME, "img")
    assert [image.get_property("naturalWidth") > 400 for image in images] == [True] * len(FIGURES)
    events = [json.loads(entry["message"])["message"] for entry in page.get_log("performance")]
    requests = [e["params"] for e in events if e["method"] == "Network.requestWillBeSent"]
    urls = {r["request"]["url"] for r in requests if r["documentURL"] == page.current_url}
    assert {url for url in urls if not url.startswith("data:")} == {page.current_url}
    assert page.get_log("browser") == []  # A request that the page's policy blocked shows here.
