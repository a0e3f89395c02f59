"""What a result says, as far as general wording shows: that it failed, that it is pending, and what in it is noise."""

from __future__ import annotations

import re
from functools import lru_cache
from math import inf
from zlib import adler32

from xxhash import xxh32_intdigest

from rerail.detectors.signals import words

_FAILURE = frozenset(
    words.split(
        """cannot couldn denied error errors exceeded exception fail failed failure fatal forbidden incorrect invalid
        refused rejected timed traceback unable unauthorized unavailable unexpected unrecognized unsupported
        échec erreur erro errore fehler fehlgeschlagen introuvable ошибка"""
    )
)
# These turn up in ordinary data too, so they count only at the very start of a result, or in a brief one.
_DENIAL = frozenset(
    words.split("didn doesn missing no not nothing timeout unknown aucun aucune kein keine nicht nenhum ningún не нет")
)
_UNSPACED_FAILURE = re.compile(
    "没有找到|未找到|无结果|不存在|无法|拒绝|错误|失败|見つかりません|エラー|失敗|오류|없습니다"
)
_NONE_OF = re.compile(
    r"""(?i)\b(?:errors?|failed|failures?|exception)["']?\s*[:=]\s*(?:null|none|false|0|""|\[\])"""
    r"|\b(?:0|no|without) (?:errors?|failed|failures?|issues|problems|warnings)\b"
)
_EMPTY_ANSWER = re.compile(r"""\s*(?:\[\s*\]|\{[^\[]*"(?!errors|warnings)\w+"\s*:\s*\[\s*\][^\[]*\})\s*""")
_ABSENT = re.compile(
    r"(?i)(?:not|nothing|none) (?:be )?(?:found|available)|not find|(?:not|n't) exist|\b404\b|\[\s*\]|^no\b"
    r"|\bno (?:such|\w+ found|results?|match|data|records?|rows)"
    r"|introuvable|gefunden|encontrad|找到|不存在|无结果|見つかりません"
)
_SUCCESS = frozenset(words.split("ok success successful successfully succeeded"))
_RECEIPT = frozenset(
    words.split(
        """okay done true complete completed accepted added applied
        archived cancelled closed committed copied created deleted edited inserted marked moved posted queued recorded
        removed renamed replaced saved scheduled sent stored submitted tagged updated uploaded written wrote"""
    )
)
_UNSPACED_RECEIPT = re.compile("成功|已|完了|しました|완료")
_PENDING = re.compile(
    r"pending|running|queued|waiting|in.progress|processing|not (?:yet|ready)|starting|building|rate.limit|too many"
)
_WAITING_TOOL = re.compile(r"(?<![A-Za-z])(?i:sleep|wait)(?![a-z])")
_SLEEP_COMMAND = re.compile(r"(?i)(?:^|[;&|.\n-] ?|\bdo )sleep[ (]{1,2}(?:-s\w* )?(\d{1,6})(m?)")
_NUMBER = re.compile(r"\d{1,6}")
_DIGITS = re.compile(r"\d+")
_NOISE = re.compile(
    r"""
    (?<![0-9a-z])(?=[0-9a-z]) (?:
        \d{4}-\d\d-\d\d[t ]\d\d:\d\d[\d:.,]*(?:z|[+-][\d:]{4,5})? | \d\d?:\d\d:\d\d[\d.,]* | \d\d:\d\d\b   # clock times
      | 1[6-9]\d{8}(?:\d{3}|\.\d+)?\b                                                  # Unix times
      | \d[\d.]{0,12}\ ?[mnµu]s\b | \d{1,6}\.\d{1,20}\ ?(?:s|secs?|seconds?)\b | \d\d?[hm]\d\d?[ms]\b      # durations
      | (?:in|after|for|took|waited)\ \d{1,6}\ ?(?:s|secs?|seconds?)\b
      | \d{1,6}(?:st|nd|rd|th)?\ (?:attempts?|retry|retries|try|tries)\b                 # attempt counters
      | [0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12} | at\ 0x[0-9a-f]+                    # UUIDs, addresses
      | (?!0x)(?=[a-z]{0,40}\d)(?=\d{0,40}[a-z])(?!\d+[a-z]{1,3}\b)[0-9a-z]{6,64}\b      # hashes, opaque ids
      | tmp\w{6,12}
      | (?:attempts?|retry|retries|try|tries|versuch|intento|tentative|req|nonce|elapsed|took|latency|duration
          |[a-z]{0,12}time(?:stamp)?|age|(?:p|(?:request|trace|span|session|job|run|task|call)_?|(?<!_))id)
        (?:[ _]?(?:count|number|no|ms|millis|s))?["'\\ :=\#_]{1,6}[a-z_-]{0,24}\d[\w.-]{0,64}    # labelled noise
    ) | \[\d{1,7}\]: | (?<=\d):\d{5}\b                                                 # process ids, ports
      | 第\d{1,6}次 | \d\d?[时時]\d\d?分(?:\d\d?秒)?
    """,
    re.VERBOSE,
)
_COUNTDOWN = re.compile(r"\beta\b\W{0,4}[\d:.]{1,12}|[\d:.]{1,12}(?= ?[a-z]{0,7} (?:left|remaining))")


def stable_key(text: str, failed: bool = False) -> int:
    """The same for results that differ only in times, ids, attempt counters or the order of their parts.

    >>> stable_key("10:00:42 pid=3410 port in use (attempt 1)") == stable_key("10:01:27 pid=77 port in use (attempt 2)")
    True
    >>> stable_key("running, 5% done") == stable_key("running, 17% done")
    False
    """
    text = text.lower()
    plain = _NOISE.sub("", text)
    if failed and len(text) < 200 and "%" not in text and not sounds_pending(text):
        plain = _DIGITS.sub("", plain)  # a short error is the same error whatever its port or line
    elif "eta" in text or "left" in text or "remaining" in text:
        plain += "".join(_COUNTDOWN.findall(text))
    byte_sum = adler32(plain.encode(errors="replace")) & 0xFFFF  # sees a progress bar, which has no words
    return xxh32_intdigest(b" ".join(sorted(words.split(plain))), byte_sum) or 1


def sounds_negative(text: str, first_words: list[bytes]) -> bool:
    """Whether a result opens with a failure or an empty answer, as tools report them without setting `is_error`."""
    if not _is_negative(text, first_words):
        if len(text) < 300 and "[" in text and _EMPTY_ANSWER.fullmatch(text) and not sounds_done(text):
            return True
        return not text.isascii() and _UNSPACED_FAILURE.search(text, 0, 40) is not None
    plain, removed = _NONE_OF.subn(" ", text[:400])
    return not removed or _is_negative(text, words.split(plain))


def _is_negative(text: str, first_words: list[bytes]) -> bool:
    if not _FAILURE.isdisjoint(first_words[: 32 if len(text) < 1000 else 12]):
        return True
    return text[:1] != "[" and not _DENIAL.isdisjoint(first_words if len(text) < 160 else first_words[:3])


def sounds_absent(text: str, items: tuple[str, ...]) -> bool:
    """Whether a negative result says that the thing is not there, rather than that the call went wrong."""
    if _ABSENT.search(text, 0, 300):
        return True
    return any(item in text for item in items) and _FAILURE.isdisjoint(words.split(text[:300]))


def sounds_done(text: str) -> bool:
    """Whether a short result is a receipt for something done, rather than an answer."""
    if _UNSPACED_RECEIPT.search(text, 0, 12):
        return True
    said = words.split(text)
    return not _SUCCESS.isdisjoint(said[:40]) or (len(said) <= 16 and not _RECEIPT.isdisjoint(said))


def sounds_pending(text: str) -> bool:
    return _PENDING.search(text[:400].lower()) is not None


def declared_wait(tool: str, said: str) -> float:
    """The seconds for which a call such as `sleep 30` or `wait(seconds=30)` says it waits."""
    if _names_a_wait(tool):
        return max(map(float, _NUMBER.findall(said[:200])), default=inf)
    found = _SLEEP_COMMAND.search(said[:400]) if "leep" in said else None
    return float(found[1]) * (60 if found[2] else 1) if found else 0.0


@lru_cache(1024)
def _names_a_wait(tool: str) -> bool:
    return _WAITING_TOOL.search(tool) is not None
