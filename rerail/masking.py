"""Replace credentials with `[masked]`, in text and in JSON values.

One pass finds the words that could announce a credential, and a pattern is tried only at those places. So clean text
costs little, and the time is linear in the length of any input.

>>> mask_text("psql postgres://app:hunter2@db/shop --page-token=b64abc123")
'psql postgres://app:[masked]@db/shop --page-token=b64abc123'
>>> mask({"password": "hunter2", "max_tokens": 100})
{'password': '[masked]', 'max_tokens': 100}
"""

from __future__ import annotations

import re
from collections.abc import Callable
from enum import Enum, auto
from functools import lru_cache
from hashlib import blake2s
from typing import Any

import msgspec
from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from rerail.models.step import Step

TAGGED_FROM = 20  # bytes. A shorter secret could be guessed with the help of its tag.


class _Kind(Enum):
    """What a name says about the value under it."""

    PASSWORD = auto()  # any value is secret, and may be guessable
    KEY = auto()  # any value is secret
    MAYBE = auto()  # secret if it looks random
    COOKIE = auto()  # secret if it holds name=value
    AUTH = auto()  # secret if it looks random or follows a scheme


_Found = tuple[int, int, _Kind] | None
_Rule = Callable[[bytes, int], _Found]


def mask_text(text: str) -> str:
    """The text with its credentials masked. Deterministic and idempotent."""
    raw = text.encode("utf-8", "surrogatepass")
    hits = _scan(raw.lower())
    if not hits:
        return text
    spans = []
    taken = range(0)
    for word, at, _ in hits:
        if at not in taken and (found := _RULES[word](raw, at)):
            spans.append(found)
            if found[1] > taken.stop:
                taken = range(found[0], found[1])
    if not spans:
        return text
    parts, done = [], 0
    for start, end, kind in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= done:
            parts += [raw[done:start], _cover(raw[start:end], kind)]
        done = max(done, end)
    return b"".join([*parts, raw[done:]]).decode("utf-8", "surrogatepass")


def mask(value: Any) -> Any:
    """A JSON value with its credentials masked, by their shape or by the key they stand under. Never mutates."""
    if isinstance(value, str):
        return mask_text(value)
    if not isinstance(value, dict | list | tuple):
        return value
    try:
        if not _scan(_encode(value).lower()):
            return value
    except (TypeError, ValueError, OverflowError):
        pass
    return _walk(value, None)


def mask_step(step: Step) -> Step:
    """A copy of the event with its goal, content, arguments and result masked."""
    return msgspec.structs.replace(
        step, goal=mask(step.goal), content=mask(step.content), args=mask(step.args), result=mask(step.result)
    )


def _cover(secret: bytes, kind: _Kind) -> bytes:
    """Long keys keep a 16-bit tag, so that a retry with a fresh key is not taken for a repeat."""
    if kind is _Kind.PASSWORD or len(secret) < TAGGED_FROM:
        return b"[masked]"
    return b"[masked-%s]" % blake2s(secret, digest_size=2).hexdigest().encode()


# Names

_NAMES = (
    (None, r"(page|paging|pagination|next|prev|previous|continuation|cursor|sync|delta|resume|idempotency)_?token$"),
    (None, r"(^|_)(is|has|use|no|show|require|requires|old_?pwd$)(_|$)"),
    (_Kind.PASSWORD, r"(passw(or)?d|pass_?phrase|passcode)s?(_?(\d|confirm|confirmation|hash))?$"),
    (_Kind.PASSWORD, r"(^|_)pwd$|(^|_)(db|user|admin|root|smtp|mail|ftp|redis|mysql|pg|proxy|default)_?pass$"),
    (_Kind.KEY, r"secrets?(_?(key(_base)?|string|value))?$"),
    (_Kind.KEY, r"(api|access|private|account|signing|encryption|master|license|subscription|auth)_?keys?$"),
    (_Kind.KEY, r"(access|refresh|auth|api|session|security|bearer|bot|private)_?token$"),
    (_Kind.COOKIE, r"cookies?$"),
    (_Kind.AUTH, r"(^|_)auth$|authorization$"),
    (_Kind.MAYBE, r"token$|credentials?$|(^|_)pass$|(app|client|service|admin|openai|stripe)_key$"),
)


@lru_cache(maxsize=4096)
def _kind_of(name: str) -> _Kind | None:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower()
    return next((kind for kind, pattern in _NAMES if re.search(pattern, words)), None)


# Values

_MASKED = rb"\[masked(?:-[0-9a-f]{4})?\]"
_BLANK = re.compile(  # stands in for a secret, and is none
    _MASKED + rb"|\$\{?[A-Z_]+\d?\}?|\$\{\{?[\w .:-]+\}\}?|\$[a-z_]{0,40}(?:password|token|key)"
    rb"|\{\{?[\w .]*\}\}?|<[\w -]+>|%s|%\(\w+\)s|[*.]*"
)
_RANDOM = re.compile(rb"(?=[\w.~+/-]{8})(?:[\w.~+/-]{32}|(?=[\w.~+/-]*?\d)[\d.~+/_-]*+[A-Za-z])")
_SCHEME = re.compile(rb"(?i:basic|bearer|token|digest|negotiate|bot|api-?key|aws4-hmac-sha256) +")
_COOKIE = re.compile(rb"[\w.-]{1,80}=")
_CODE = re.compile(
    rb"""[A-Za-z_][A-Za-z_.]{0,80}[(\[]                                  # a call or an index
    | (?: [A-Za-z_]{1,40}(?:\.[A-Za-z_]{1,40}){1,6}                      # an attribute
        | (?i:[a-z_]{0,40}(?:pass|pwd|secret|token|key|auth)[a-z_]{0,40})(?=\ ?[,)}])  # a variable, passed on
        | (?i:none|null|nil|undefined|true|false|yes|no|not|str|string|secretstr|bytes|int|bool|boolean|any|text
             |varchar|await|new|required|optional|the|a|an|is|must|if|return|permission|command)
      ) (?![^\s,;:)\]}"'`\\])
    | [(\[{<|>=*&](?:[\s"'\\)\]}]|$) | [\[{][\[{] | \$[({] | \{\w+[(\[.]""",
    re.VERBOSE,
)
_ASSIGNS = re.compile(
    rb"""(?P<rest>[A-Za-z_]{0,24}\d?) (?P<closed>\\{0,7}["'])? \]?
    (?P<sign> (?::\ ?str)?[ \t]{0,40}(?::=|=>|=(?!=))[ \t]{0,40} | \*{0,2}[ \t]?:(?!:)\*{0,2}[ \t]{0,40}
        | > | \ is:?\ | \ )""",
    re.VERBOSE,
)
_NAME_BACKWARDS = re.compile(rb"[\w-]*")
_OPENS = re.compile(rb"""[bfr]?(\\{0,7}["'`])""")
_BARE = re.compile(rb"""(?:[^\s"'`\\;&,<]|[;&,](?![\w -]{1,30}=|\\?["'])|<(?!/))*+""")
_LINE = re.compile(rb"""[^\r\n"'\\]*""")


def _secret_at(raw: bytes, at: int, kind: _Kind) -> int | None:
    """Where the secret starts in a value that starts at `at`, if the value is one."""
    if kind is _Kind.COOKIE:
        return at if _COOKIE.match(raw, at) else None
    if kind is _Kind.AUTH and (scheme := _SCHEME.match(raw, at)):
        return scheme.end()
    if kind in (_Kind.AUTH, _Kind.MAYBE):
        return at if _RANDOM.match(raw, at) else None
    return at


@lru_cache
def _quoted(quote: bytes) -> re.Pattern[bytes]:
    """Up to the closing quote, which is escaped like the opening one in JSON that is held in a string."""
    if len(quote) == 1:
        return re.compile(rb"(?:[^%s\\\r\n]++|\\.)*+" % quote)
    return re.compile(rb"[^\r\n]*?(?=(?<!\\)%s|[\r\n]|\Z)" % re.escape(quote))


def _end(pattern: re.Pattern[bytes], raw: bytes, at: int) -> int:
    match = pattern.match(raw, at)
    return match.end() if match else at


def _named(raw: bytes, at: int) -> _Found:
    """The value in `name=value`, `"name": "value"`, `Name: value`, `--name value`, `<name>value` or SQL."""
    assigns = _ASSIGNS.match(raw, at)
    if not assigns:
        return None
    begin = at - _end(_NAME_BACKWARDS, raw[max(at - 60, 0) : at][::-1], 0)
    name, sign, before = raw[begin : assigns.end("rest")], assigns["sign"], raw[max(begin - 1, 0) : begin]
    flag = name.startswith(b"--")
    sql = name.lower() == b"password" and raw.startswith(b"'", assigns.end())
    if (sign == b" " and not flag and not sql) or (sign == b">" and before != b"<") or before == b"/":
        return None
    kind = _kind_of(name.decode())
    if kind is None:
        return None
    opens = _OPENS.match(raw, assigns.end())
    value = opens.end() if opens else assigns.end()
    start = _secret_at(raw, value, kind)
    first = raw[value : value + 1]
    if start is None or (name.lower() == b"pwd" and first == b"/") or (sign == b" " and first == b"-"):
        return None
    if opens:
        if not assigns["closed"] and first in b" ),":  # the quote closes a prompt such as input("Password: ")
            return None
        end = _end(_quoted(opens[1]), raw, start)
    elif kind is _Kind.COOKIE:
        end = _end(_LINE, raw, start)
    else:
        literal = flag or start > value or sign == b">" or (sign == b"=" and (name.isupper() or before in b"?&;"))
        if (not literal or first == b"$") and _CODE.match(raw, start):
            return None
        if sign.startswith(b" is") and not re.match(rb"[A-Za-z]*[\d@#$%_]", raw[start : start + 40]):
            return None
        if raw.startswith(b"[masked", start):
            return None
        end = _end(_BARE, raw, start)
        if sign == b" = " and raw[start:end].rstrip(b";") == name.lstrip(b"_"):  # self.password = password
            return None
        if not _BLANK.fullmatch(raw, start, end):
            end = start + len(raw[start:end].rstrip(b",;)]}"))
    return None if _BLANK.fullmatch(raw, start, end) else (start, end, kind)


def _shape(pattern: bytes, kind: _Kind = _Kind.KEY) -> _Rule:
    """A rule for a credential that is known by its look: the pattern's group, or all of it."""
    compiled = re.compile(pattern)

    def rule(raw: bytes, at: int) -> _Found:
        match = compiled.match(raw, at)
        if not match or _BLANK.fullmatch(match[compiled.groups]):
            return None
        return *match.span(compiled.groups), kind

    return rule


_EDGE = rb"(?:(?<![\w-])|(?<=\\[nrt])|(?<=%3D)|(?<=%20))"
_PREFIXED = {
    "sk-": rb"sk-(?=[\w-]{0,60}[A-Z\d]\w{7})[\w-]{20,}",
    "sk_ rk_": rb"[sr]k_(?:live|test)_\w{16,}",
    "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_": rb"(?:gh[pousr]|github_pat)_\w{20,}",
    "glpat- xoxb- xoxp- xoxa- xoxs- xoxr- xapp- ya29. pypi-age": rb"\w{4,5}[-.][\w.-]{20,}",
    "hf_ npm_ gsk_ whsec_ xai- pplx- tvly- shpat_": rb"[a-z]{2,5}[_-](?:dev-)?[A-Za-z\d]{30,}",
    "akia asia": rb"A[KS]IA[A-Z\d]{16}\b",
    "aiza": rb"AIza[\w-]{30,}",
    "sg.": rb"SG\.[\w-]{20,24}\.[\w-]{30,}",
    "eyj": rb"eyJ[\w-]{8,}+\.[\w-]{8,}(?:\.[\w-]*)*",
}
_ARGUMENT = rb"""\\?["']?((?<=')[^'\n]+|(?<=")[^"\\\n]+|[^\s"'\\]+)"""
_OPTIONS = rb"[^\n|;]{0,200}? "
_WORDS: dict[str, _Rule] = {
    "pass pwd secret token key auth cookie credential": _named,
    **{words: _shape(_EDGE + pattern) for words, pattern in _PREFIXED.items()},
    "bearer": _shape(rb"(?i:bearer) +(?=" + _RANDOM.pattern + rb")([\w.~+/-]+=*)"),
    "://": _shape(rb"""://(?:[^\s/:"'?#]*+:|(?=[\w-]{32,}+@))([^\s/"'\\]+)@""", _Kind.PASSWORD),
    "identified": _shape(
        rb"(?:IDENTIFIED(?: WITH \w{1,40})? BY|identified by(?= '[^'\n]{1,200}';)) '([^'\n]+)", _Kind.PASSWORD
    ),
    "?key= &key= ?sig= &sig= signature=": _shape(rb"[?&]?\w+=([\w%+/=-]{20,})"),
    "hooks.slack.com/ discord.com/api/webhooks/": _shape(rb"[\w.]+/(?:services|api/webhooks)/([\w/-]{20,})"),
    "-----begin": _shape(
        rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:\s|\\+[nr])*+(?!\[masked)((?:[\w\s+/=\\:,.]|-(?!-))+)"
    ),
    "curl": _shape(rb"curl" + _OPTIONS + rb"""(?:-u ?|--user[ =])\\?["']?[^\s:]{0,80}:([^\s"'\\]+)""", _Kind.PASSWORD),
    "mysql mariadb": _shape(rb"m" + _OPTIONS + rb"-p" + _ARGUMENT, _Kind.PASSWORD),
    "sshpass": _shape(rb"sshpass +-p ?" + _ARGUMENT, _Kind.PASSWORD),
    "login": _shape(rb"login(?= -| \S{1,80} -)" + _OPTIONS + rb"-p " + _ARGUMENT, _Kind.PASSWORD),
    "redis-cli": _shape(rb"redis-cli" + _OPTIONS + rb"-a " + _ARGUMENT, _Kind.PASSWORD),
}
_RULES = [rule for words, rule in _WORDS.items() for _ in words.split()]
_scan = BytesAhoCorasick(
    [word.encode() for words in _WORDS for word in words.split()], MatchKind.LeftmostLongest, Implementation.DFA
).find_matches_as_indexes
_TARGETS = ("selector", "element", "field", "label")  # where a browser agent types its `text` or `value`
_PASSWORD_BOX = re.compile(r"(?i)passw(or)?d|passphrase")
_encode = msgspec.json.Encoder().encode


def _walk(value: Any, kind: _Kind | None) -> Any:
    if isinstance(value, str):
        return mask_text(value) if kind is None else _under(value, kind)
    if isinstance(value, dict):
        if kind is _Kind.COOKIE or (kind and "type" in value):  # a jar, or a schema that describes the secret
            kind = _Kind.MAYBE
        label = _label(value.get("name") or value.get("key") or value.get("Name")) if len(value) > 1 else None
        if any(isinstance(value.get(key), str) and _PASSWORD_BOX.search(value[key][:200]) for key in _TARGETS):
            label = _Kind.PASSWORD
        return {
            mask(key): _walk(child, _label(key) or (label if key in ("value", "Value", "text") else None) or kind)
            for key, child in value.items()
        }
    if isinstance(value, list | tuple):
        if len(value) == 2 and isinstance(value[1], str) and (label := _label(value[0])) and not _label(value[1]):
            return [value[0], _walk(value[1], label)]  # a header as a pair
        flags = (_label(item) if isinstance(item, str) and item[:2] == "--" else None for item in (None, *value))
        return [_walk(item, flag or kind) for item, flag in zip(value, flags, strict=False)]
    if kind is _Kind.PASSWORD and type(value) is int:
        return "[masked]"
    return value


def _label(name: Any) -> _Kind | None:
    return _kind_of(name) if isinstance(name, str) and len(name) <= 80 else None


def _under(value: str, kind: _Kind) -> str:
    """A whole string that stands under a telling key."""
    raw = value.encode("utf-8", "surrogatepass")
    start = _secret_at(raw, 0, kind)
    if start is None or _BLANK.fullmatch(raw, start):
        return mask_text(value)
    return (raw[:start] + _cover(raw[start:], kind)).decode()
