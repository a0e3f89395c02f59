import shutil

import pytest

from rerail.detectors.embedding import ONNX_FILES, _download, load_embedder
from rerail.errors import ModelUnavailable
from tests.detectors.steps import Judge, call, prose

QUERIES = ("how to reset my password", "how do I reset a password", "weather in Oslo tomorrow")


def check(embedder):
    assert embedder.cosine(*QUERIES[:2]) > 0.85
    assert embedder.cosine(*QUERIES[1:]) < 0.3
    judge = Judge(embedder, {"query_loop": {"require_nothing_new": False, "run_length": 2}})
    made = judge(
        *(call("search", query, prose(query)) for query in ("cheap flights to Rome", "low-cost airfare to Rome"))
    )
    assert [decision.evidence["kind"] for decision in made] == ["reworded"]


def test_the_default_model(embedder):
    check(embedder)


def test_a_local_folder(tmp_path, monkeypatch, embedder):
    (tmp_path / "onnx").mkdir()
    for name in ONNX_FILES:
        shutil.copy(_download(name), tmp_path / name)
    monkeypatch.setenv("RERAIL_MODEL", str(tmp_path))
    assert load_embedder().cosine(*QUERIES[:2]) == embedder.cosine(*QUERIES[:2])


def test_a_model_that_cannot_load_says_how_to_supply_one(tmp_path):
    (tmp_path / "onnx").mkdir()
    for name in ONNX_FILES:
        (tmp_path / name).write_text("damaged")
    with pytest.raises(ModelUnavailable, match="set RERAIL_MODEL to that folder"):
        load_embedder(str(tmp_path))


@pytest.mark.torch
def test_a_sentence_transformers_model():
    check(load_embedder("sentence-transformers/all-MiniLM-L6-v2"))
