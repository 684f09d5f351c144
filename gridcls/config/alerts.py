"""The sections that govern what Prometheus sees."""

from typing import Self

from pydantic import Field, model_validator

from gridcls.config.section import Section


class Severity(Section):
    """An event's severity. The highest matching level applies, and an event with no match is `info`."""

    critical: list[str] = Field(default_factory=lambda: ["interruption", "*frequency"])
    """Classes that page, whether a rule or the model gave them. `*` stands for any text."""
    warning: list[str] = Field(
        default_factory=lambda: [
            *("swell", "*voltage", "rocof", "frequency_*", "oscillation"),
            *("fault*", "open_phase", "line_trip", "*_loss"),
        ]
    )
    """Classes that raise a ticket, not a page."""
    critical_below_pu: float = Field(0.5, ge=0, le=1)
    """An event of any class pages if a voltage fell below this. 0 turns that off."""
    warning_below_pu: float = Field(0.7, ge=0, le=1)
    """An event of any class is at least a warning if a voltage fell below this."""
    critical_below_damping: float = Field(-0.002, ge=-1, le=1)
    """An oscillation pages if its damping ratio is below this. Under 0 it grows. -1 turns that off."""
    damped_above: float = Field(0.05, ge=0, le=1)
    """An oscillation with a damping ratio above this is a ringdown, and adds nothing to the severity."""

    @model_validator(mode="after")
    def _depths_are_in_order(self) -> Self:
        if 0 < self.warning_below_pu < self.critical_below_pu:
            raise ValueError("warning_below_pu would never apply: raise it to critical_below_pu or above")
        return self


class Metrics(Section):
    """The `/metrics`, `/healthz` and `/readyz` endpoints."""

    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int = Field(9464, ge=0, le=65535)
    """The port to listen on; 0 takes any free one."""
    severity: Severity = Severity()
    """Which incidents page, as `[metrics.severity]`."""
