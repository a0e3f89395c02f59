"""The operator's console: a page of plain ES modules, and the JSON that it reads."""

from fastapi import APIRouter

from rerail.server.console import api, pages

router = APIRouter(include_in_schema=False)
router.include_router(api.router)
router.include_router(pages.router)
