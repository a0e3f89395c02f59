"""The console's files. They hold no data, so they need no token."""

from __future__ import annotations

from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response
from starlette.staticfiles import StaticFiles

FOLDER = Path(__file__).parent / "static"
TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
HEADERS = {
    # Trusted Types with no policy: the browser refuses any attempt to set a string as markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}

router = APIRouter()
_files = StaticFiles(directory=FOLDER)
_types = {path.name: TYPES[path.suffix] for path in FOLDER.iterdir() if path.suffix in TYPES}


@router.get("/")
async def index(request: Request) -> Response:
    return await static(request, "index.html")


@router.get("/console/static/{name}")
async def static(request: Request, name: str) -> Response:
    if name not in _types:
        raise HTTPException(404, "no such file")
    response = await _files.get_response(name, request.scope)
    response.headers.update({**HEADERS, "Content-Type": f"{_types[name]}; charset=utf-8"})
    return response
