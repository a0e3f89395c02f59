"""Sentence embeddings: int8 ONNX by default, any sentence-transformers model through the extra."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rerail.errors import ModelUnavailable

Vector = NDArray[np.float32]

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
ONNX_FILES = ("onnx/model_quantized.onnx", "tokenizer.json")
MAX_TOKENS = 64
CACHED_TEXTS = 8192


class Embedder:
    """Embeds one text at a time, since int8 values shift with their batch mates, and caches."""

    def __init__(self, encode: Callable[[str], Vector]) -> None:
        def unit(text: str) -> Vector:
            vector = encode(text)
            return vector / max(np.float32(1e-9), np.sqrt(vector @ vector))

        self.embed = lru_cache(CACHED_TEXTS)(unit)

    def cosine(self, one: str, other: str) -> float:
        return 1.0 if one == other else float(self.embed(one) @ self.embed(other))


def load_embedder(model: str | None = None) -> Embedder:
    """Load `model`, else `$RERAIL_MODEL`, else the default: a hub name or a local folder."""
    model = model or os.environ.get("RERAIL_MODEL") or DEFAULT_MODEL
    try:
        if model == DEFAULT_MODEL:
            return Embedder(_onnx(*map(_download, ONNX_FILES)))
        files = [Path(model, name) for name in ONNX_FILES]
        return Embedder(_onnx(*files) if files[0].is_file() else _sentence_transformers(model))
    except Exception as error:  # the hub, ONNX Runtime and PyTorch share no base class
        raise ModelUnavailable(
            f"cannot load the embedding model {model}: {error}\n"
            f"To use a local folder, copy {' and '.join(ONNX_FILES)} from https://huggingface.co/{DEFAULT_MODEL} "
            "into it and set RERAIL_MODEL to that folder. Other models need the sentence-transformers extra."
        ) from error


def _download(name: str) -> Path:
    """A cached copy is used as it is, so a start needs no network, nor the half second that the hub's client takes."""
    from huggingface_hub.constants import HF_HUB_CACHE

    for cached in sorted(Path(HF_HUB_CACHE).glob(f"models--{DEFAULT_MODEL.replace('/', '--')}/snapshots/*/{name}")):
        if cached.is_file():
            return cached
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(DEFAULT_MODEL, name))


def _onnx(weights: Path, vocabulary: Path) -> Callable[[str], Vector]:
    import onnxruntime
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(vocabulary))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])

    def encode(text: str) -> Vector:
        ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector: Vector = session.run(None, inputs)[0][0].sum(axis=0)
        return vector

    return encode


def _sentence_transformers(name: str) -> Callable[[str], Vector]:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(name)
    return lambda text: np.asarray(model.encode(text, show_progress_bar=False), dtype=np.float32)
