"""Refuses requests for other hosts, and gives every answer its security headers.

Without the check, any web page could point a name of its own at this machine and read the incidents.
"""

import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gridcls.config.web import Web
from gridcls.reports.pages.render import content_policy

_HEADERS = {
    "Content-Security-Policy": content_policy("'self'") + "; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
_REFUSAL = "gridcls does not answer to this host name. Set web.url, or add the name to web.allowed_hosts.\n"


class Guard:
    def __init__(self, app: ASGIApp, web: Web) -> None:
        self._app = app
        self._names = {"localhost", *web.allowed_hosts, *filter(None, [urlsplit(web.url or "").hostname])}
        # Some browsers let any page reach this machine at the address that stands for all of them.
        self._names |= {web.host.lower()} - {"0.0.0.0", "::", ""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        allowed = scope["type"] == "lifespan" or self._allows(Headers(scope=scope).get("host", ""))
        await (self._app if allowed else PlainTextResponse(_REFUSAL, 400))(scope, receive, with_headers)

    def _allows(self, host: str) -> bool:
        try:
            parts = urlsplit(f"//{host}")
            name = parts.hostname or ""
            if parts.netloc != host or "@" in host or parts.port == 0:
                return False
            return name in self._names or ipaddress.ip_address(name).is_loopback
        except ValueError:
            return False
