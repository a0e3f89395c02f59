"""Whether one call says what another said. The embedding model is asked only when the words leave it open."""

from __future__ import annotations

from rerail.detectors.embedding import Embedder
from rerail.detectors.signals import words
from rerail.detectors.signals.texts import shown_text
from rerail.models.state import Attempt


def similarity(one: Attempt, other: Attempt, embedder: Embedder, enough: float) -> float:
    """The cosine of two calls' words if that is `enough` or they are too long to keep; else of their embeddings."""
    if not one.key or not other.key:
        return 0.0
    if one.key == other.key:
        return 1.0
    by_words = min(0.99, words.cosine(words.unpack(one.words), words.unpack(other.words)))
    if by_words >= enough or not (one.whole and other.whole):
        return by_words
    return embedder.cosine(shown_text(one), shown_text(other))


def rewords(blocked: str, call: str, embedder: Embedder, enough: float) -> bool:
    """Whether a call not yet made may be refused as a blocked one in other words.

    Embeddings barely tell page 1 from page 2, or one company from another, and there is no result yet to go by. So a
    call with a new number, name or path in it is never a rewording.
    """
    before = set(blocked.lower().split())
    for position, word in enumerate(call.split()):
        bare = word.strip("\"'?!,.")
        if word.lower() not in before and bare.lower() not in before:
            plain = bare.isascii() and bare.isalpha() and (bare.islower() or (position == 0 and bare.istitle()))
            if not plain:
                return False
    return bool(blocked and call) and embedder.cosine(blocked, call) >= enough
