"""The section that governs how times are shown to people."""

from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator

from gridcls.config.section import Section


def known_zone(zone: str) -> str:
    try:
        return ZoneInfo(zone).key
    except (KeyError, ValueError, OSError):
        raise ValueError("no such zone: give an IANA name such as America/Chicago") from None


class Display(Section):
    """Times in tables, plots, pages and alerts. JSON, exported files and logs are always in UTC."""

    time_zone: Annotated[str, AfterValidator(known_zone)] = "UTC"
    """The IANA zone, such as `Europe/Berlin`, in which times are shown and `--since` is read."""
