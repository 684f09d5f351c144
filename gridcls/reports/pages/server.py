"""Serves the pages, read-only.

Every link is relative, so the pages work under any path that a proxy gives them. One request at a time reads
the store: SQLite shares a read lock among a process's connections, and overlapping reads would keep it from
the hub for good.
"""

import asyncio
import contextlib
import logging
import re
import sqlite3
import threading
import zlib
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route

from gridcls.config.settings import Settings
from gridcls.errors import UserError
from gridcls.reports import times
from gridcls.reports.pages import incident_page, manual, period_page
from gridcls.reports.pages.guard import Guard
from gridcls.reports.pages.incident_page import Nearest
from gridcls.reports.pages.period import Period, PeriodFilter
from gridcls.reports.pages.render import SCRIPTS, STYLE_SHEET, asset, compile_templates, render
from gridcls.signals.severity import LEVELS
from gridcls.store import incidents
from gridcls.store.database import Store
from gridcls.store.incident_index import IncidentIndex

log = logging.getLogger(__name__)

LISTED, LISTED_EVENTS = 100, 3000
_REFRESH_S = 30.0  # so that the first request after a quiet week has little to catch up on
_FILTERS = ("since", "until", "class", "severity", "area", "source")
_LOST_PLUS = re.compile(r"(:\d\d(?:\.\d+)?) (?=\d\d:\d\d$)")


class Pages:
    def __init__(self, settings: Settings, nearest: Nearest) -> None:
        """Reads the whole store once, which takes some seconds for a million events."""
        self._settings, self._nearest = settings, nearest
        self._lock, self._index = threading.Lock(), IncidentIndex()
        self._assets = {name: asset(name).encode() for name in (*SCRIPTS, STYLE_SHEET)}
        self._version = zlib.crc32(b"".join(self._assets.values()))
        with Store(settings, read_only=True) as store:
            self._index.refresh(store)
        # So that the first request waits for no import, and for no template to be compiled.
        compile_templates()
        times.parse("today", settings.display.time_zone)

    def application(self) -> Starlette:
        routes: list[BaseRoute] = [
            Route("/", self._period),
            Route("/incidents/{id}", self._incident),
            Route("/docs/{name}", self._manual),
            Route("/static/{name}", self._static),
        ]
        # A proxy may pass its path on, or strip it.
        if prefix := urlsplit(self._settings.web.url or "").path:
            inside = RedirectResponse(f"./{prefix.rpartition('/')[2]}/")
            routes = [*routes, Route(prefix, lambda _: inside), Mount(prefix, routes=list(routes))]
        application = Starlette(
            routes=routes, middleware=[Middleware(Guard, self._settings.web)], lifespan=self._kept_fresh
        )
        application.router.redirect_slashes = False  # it would redirect to the address behind the proxy
        return application

    def _period(self, request: Request) -> Response:
        given = {key: value for key in _FILTERS if (value := request.query_params.get(key))}

        def link(**changes: Any) -> str:
            return "?" + urlencode({key: value for key, value in (given | changes).items() if value})

        def fill(store: Store, address: Callable[[str], str]) -> dict[str, Any]:
            wanted, skip = self._filter(given), request.query_params.get("skip", "0")
            if not (skip.isdecimal() and len(skip) < 12):
                raise UserError("`skip` must be a number of incidents, such as 100.")
            self._index.refresh(store)
            period = Period(self._index, wanted)
            form = {"given": given, "link": link, "skip": int(skip), "levels": LEVELS}
            form |= {"classes": sorted(self._index.classes), "areas": sorted(self._index.areas)}
            listed = period_page.read_incidents(
                store, period, period.newest()[int(skip) :][:LISTED], LISTED_EVENTS
            )
            page = period_page.gather(store, period, wanted, listed, address)
            return page | {"bodies": {}, "form": form}

        return self._page("period.html", "./", fill, 400)

    def _incident(self, request: Request) -> Response:
        def fill(store: Store, _: object) -> dict[str, Any]:
            return incident_page.gather(
                store, incidents.find(store, request.path_params["id"]), self._nearest
            )

        return self._page("incident.html", "../", fill, 404)

    def _manual(self, request: Request) -> Response:
        """It reads no store, since that may be what has failed."""
        if not (page := manual.page(request.path_params["name"])):
            raise HTTPException(404)
        frame = {"inline": None, "root": "../", "version": self._version}
        return HTMLResponse(render("manual.html", self._settings, lambda _: None, **frame, **page))

    def _static(self, request: Request) -> Response:
        if (name := request.path_params["name"]) not in self._assets:
            raise HTTPException(404)
        headers = {"Cache-Control": "private, max-age=31536000, immutable"}  # its address has its version
        kind = "text/css" if name == STYLE_SHEET else "text/javascript"
        return Response(self._assets[name], headers=headers, media_type=kind)

    def _page(
        self,
        template: str,
        root: str,
        fill: Callable[[Store, Callable[[str], str]], dict[str, Any]],
        status_of_mistake: int,
    ) -> Response:
        def address(incident_id: str) -> str:
            return f"{root}incidents/{quote(incident_id, safe='')}"

        status = 200
        try:
            with self._reading() as store:
                try:
                    page = fill(store, address)
                except UserError as error:
                    template, status, page = "problem.html", status_of_mistake, {"problem": str(error)}
        except (UserError, sqlite3.DatabaseError) as error:
            log.warning("The store cannot be read: %s", error)
            problem = "The store cannot be read just now. The log of `gridcls web` says why."
            template, status, page = "problem.html", 503, {"problem": problem}
        frame = {"inline": None, "root": root, "version": self._version}
        body = render(template, self._settings, address, **frame, **page)
        return HTMLResponse(body, status, {"Cache-Control": "no-store"})

    def _filter(self, given: dict[str, str]) -> PeriodFilter:
        if given.get("severity", LEVELS[0]) not in LEVELS:
            raise UserError(f"There is no such severity. Choose from {', '.join(LEVELS)}.")
        # In an address, the plus of a pasted offset arrives as a space.
        since, until = (given.get(end) and _LOST_PLUS.sub(r"\1+", given[end]) for end in ("since", "until"))
        span = times.period(since, until, self._settings.display.time_zone)
        return PeriodFilter(
            *span, given.get("class"), given.get("severity"), given.get("area"), given.get("source")
        )

    @contextlib.contextmanager
    def _reading(self) -> Iterator[Store]:
        with self._lock, Store(self._settings, read_only=True) as store:
            yield store

    @contextlib.asynccontextmanager
    async def _kept_fresh(self, _: Starlette) -> AsyncIterator[None]:
        def refresh() -> None:
            # A request will meet the same trouble, and report it.
            with contextlib.suppress(UserError, sqlite3.DatabaseError), self._reading() as store:
                self._index.refresh(store)

        async def again_and_again() -> None:
            while True:
                await asyncio.sleep(_REFRESH_S)
                await asyncio.to_thread(refresh)

        task = asyncio.create_task(again_and_again())
        yield
        task.cancel()
