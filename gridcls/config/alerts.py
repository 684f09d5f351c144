"""The sections that govern what Prometheus sees."""

from pydantic import Field

from gridcls.config.section import Section


class Metrics(Section):
    """The `/metrics`, `/healthz` and `/readyz` endpoints."""

    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int = Field(9464, ge=0, le=65535)
    """The port to listen on; 0 takes any free one."""
