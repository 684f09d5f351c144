"""The section that governs `gridcls web`, and the links to its pages."""

import re
from urllib.parse import quote, urlsplit

from pydantic import Field, field_validator

from gridcls.config.section import Section


class Web(Section):
    """The read-only pages of `gridcls web`."""

    url: str | None = None
    """Where people open the pages, such as `https://grid.example.com/gridcls`. Alerts link to it."""
    runbook_url: str | None = None
    """Where alerts link for the runbook. By default, to the copy that `gridcls web` serves under `url`."""
    host: str = "127.0.0.1"
    """The address to listen on. The pages have no login, so put a proxy in front of any other."""
    port: int = Field(9480, ge=0, le=65535)
    """The port to listen on; 0 takes any free one."""
    allowed_hosts: list[str] = Field(default_factory=list)
    """Names that a `Host` header may have, besides `localhost`, loopback addresses and that of `url`."""

    @field_validator("url")
    @classmethod
    def _is_a_web_address(cls, url: str | None) -> str | None:
        if not url:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or set(url) & set("?# \t\r\n"):
            raise ValueError("write it as https://HOST[:PORT][/PATH]")
        return url.rstrip("/")

    @field_validator("runbook_url")
    @classmethod
    def _takes_an_anchor(cls, url: str | None) -> str | None:
        if url and not re.fullmatch(r"https?://[^\s#/][^\s#]*", url):
            raise ValueError("write it as https://HOST/PATH, with no #, since each alert adds its own")
        return url or None

    @field_validator("allowed_hosts")
    @classmethod
    def _are_bare_names(cls, names: list[str]) -> list[str]:
        if any(not name or set(name) & set("/* ") or name.count(":") == 1 for name in names):
            raise ValueError("write each as a name or an address, with no scheme, port or wildcard")
        return [name.lower().strip("[]") for name in names]

    @property
    def runbook(self) -> str | None:
        return self.runbook_url or (self.url and f"{self.url}/docs/runbook.md")

    def incident_url(self, incident_id: str) -> str | None:
        return self.url and f"{self.url}/incidents/{quote(incident_id, safe='')}"
