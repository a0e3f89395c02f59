"""How a server is set up. Secrets come only from variables, since any user can read a command line."""

from __future__ import annotations

import ipaddress
import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from rerail.errors import BadSettings

HOST, PORT = "127.0.0.1", 8747
SHORTEST_TOKEN = 16  # where other machines can reach the server


@dataclass(frozen=True)
class Options:
    host: str = HOST
    agent_tokens: tuple[str, ...] = field(default=(), repr=False)
    operator_tokens: tuple[str, ...] = field(default=(), repr=False)
    public_url: str | None = None  # where people reach the server, if through a proxy
    webhook_url: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        public = _host_of(self.public_url, "RERAIL_PUBLIC_URL") if self.public_url else self.host
        if self.webhook_url:
            _host_of(self.webhook_url, "RERAIL_WEBHOOK_URL")
        if set(self.agent_tokens) & set(self.operator_tokens):
            raise BadSettings("RERAIL_AGENT_TOKEN and RERAIL_OPERATOR_TOKEN must differ, or agents could control runs")
        if not all(token.isascii() and token.isprintable() and " " not in token for token in self.tokens):
            raise BadSettings("a token is printable ASCII without spaces; separate several with commas")
        exposed = next((host for host in (self.host, public) if not is_loopback(host)), None)
        if exposed is not None and min(map(len, self.tokens), default=0) < SHORTEST_TOKEN:
            raise BadSettings(
                f"other machines can reach {exposed!r}, so set RERAIL_OPERATOR_TOKEN and RERAIL_AGENT_TOKEN to tokens "
                f"of {SHORTEST_TOKEN} characters or more (`openssl rand -hex 24` makes one)"
            )

    @property
    def tokens(self) -> tuple[str, ...]:
        return self.agent_tokens + self.operator_tokens

    @classmethod
    def from_env(cls, host: str = HOST) -> Options:
        def read(name: str) -> str:
            return os.environ.get(f"RERAIL_{name}", "").strip()

        def tokens(name: str) -> tuple[str, ...]:
            return tuple(filter(None, map(str.strip, read(name).split(","))))

        public_url, webhook_url = read("PUBLIC_URL").rstrip("/") or None, read("WEBHOOK_URL") or None
        return cls(host, tokens("AGENT_TOKEN"), tokens("OPERATOR_TOKEN"), public_url, webhook_url)


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _host_of(url: str, variable: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return parts.hostname
    except ValueError:
        pass
    raise BadSettings(f"{variable} must be an http:// or https:// URL")
