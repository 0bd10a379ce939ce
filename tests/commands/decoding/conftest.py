import pytest
from support.commands import export

import fairseq_syntax


@pytest.fixture(scope="module")
def folder(request, once):
    """The exported tree decoder or, by parameter, a `tagger` or `stock` model with a pipeline."""
    kind, fixture = getattr(request, "param", "tree"), request.getfixturevalue
    if kind == "stock":
        files = fixture("backbone"), fixture("pipeline")("iwslt") / "data"
        return once("stock", lambda to: export(*files, to))
    return fixture("tagger") / "model" if kind == "tagger" else fixture("tree_model")


@pytest.fixture(scope="module")
def model(folder):
    return fairseq_syntax.load(folder)
