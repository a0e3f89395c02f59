"""The console's files. They hold no data, so they need no token."""

from __future__ import annotations

from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response
from xxhash import xxh3_64_hexdigest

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
_files = {path.name: path.read_bytes() for path in FOLDER.iterdir() if path.suffix in TYPES}


@router.get("/")
async def index(request: Request) -> Response:
    return await static(request, "index.html")


@router.get("/console/static/{name}")
async def static(request: Request, name: str) -> Response:
    if name not in _files:
        raise HTTPException(404, "no such file")
    headers = HEADERS | {"ETag": f'"{xxh3_64_hexdigest(_files[name])}"'}
    if headers["ETag"] in request.headers.get("if-none-match", ""):
        return Response(None, 304, headers)
    return Response(_files[name], 200, headers, TYPES[Path(name).suffix])
