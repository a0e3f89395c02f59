"""Who is calling: an agent, which reports and reads what is meant for it, or an operator, who may do anything."""

from __future__ import annotations

from dataclasses import dataclass
from hmac import compare_digest
from typing import Annotated, Literal

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from rerail.server.options import Options

Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


@dataclass(frozen=True)
class Caller:
    role: Literal["agent", "operator"]

    @property
    def name(self) -> str:
        """What an act is recorded under, unless the request names a person."""
        return self.role


async def _anyone(request: Request, credentials: Credentials) -> Caller:
    options: Options = request.app.state.options
    given = credentials.credentials.encode() if credentials else b""
    if not options.tokens or any(compare_digest(given, token.encode()) for token in options.operator_tokens):
        return Caller("operator")
    if any(compare_digest(given, token.encode()) for token in options.agent_tokens):
        return Caller("agent")
    raise HTTPException(401, "send a valid token as `Authorization: Bearer TOKEN`", {"WWW-Authenticate": "Bearer"})


Agent = Annotated[Caller, Depends(_anyone)]


async def _operator(caller: Agent) -> Caller:
    if caller.role != "operator":
        raise HTTPException(403, "this needs the operator's token")
    return caller


Operator = Annotated[Caller, Depends(_operator)]
