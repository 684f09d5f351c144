"""Times as people read them and type them, in their own zone. What is shown can be typed in again."""

import re
import time
from datetime import UTC, datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from gridcls.config.display import known_zone
from gridcls.errors import UserError
from gridcls.signals.samples import SECOND

_UNITS_S = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
    **dict.fromkeys(("w", "week", "weeks"), 7 * 86_400),
}
_PART = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) ?([a-z]+) ?", re.A)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_AND_CLOCK = re.compile(rf"(today|yesterday|{'|'.join(_WEEKDAYS)})? ?(\d\d?:\d\d(?::\d\d)?)?", re.A)
_EXAMPLES = "12h, 3d, yesterday, 'monday 06:00', 2026-03-01 or 2026-03-01T08:00:00Z"


def local(time_ns: int, zone: str) -> datetime:
    since = timedelta(microseconds=(time_ns + 500) // 1000)
    return (datetime(1970, 1, 1, tzinfo=UTC) + since).astimezone(ZoneInfo(zone))


def moment(when: int | str, zone: str, to: Literal["seconds", "milliseconds"] = "milliseconds") -> str:
    """Of nanoseconds, or of a time in JSON. The offset tells the two of a repeated hour apart.

    >>> moment(1772352000_033000000, "UTC"), moment("2026-03-01T08:00:00Z", "Europe/Berlin", "seconds")
    ('2026-03-01T08:00:00.033Z', '2026-03-01T09:00:00+01:00')
    """
    at = local(when, zone) if isinstance(when, int) else datetime.fromisoformat(when)
    return at.astimezone(ZoneInfo(zone)).isoformat(timespec=to).replace("+00:00", "Z")


def duration_ns(text: str) -> int | None:
    """None for any other text. A day is 24 hours.

    >>> duration_ns("1h30m") // SECOND, duration_ns("2 days") // SECOND, duration_ns("8")
    (5400, 172800, None)
    """
    text = " ".join(text.split()) if len(text) <= 80 else ""
    parts = _PART.findall(text.lower())
    # To some programs, M is a month.
    if not parts or _PART.sub("", text.lower()) or re.search(r"\d ?M(?![A-Za-z])", text):
        return None
    if any(unit not in _UNITS_S for _, unit in parts):
        return None
    return round(sum(float(number) * _UNITS_S[unit] for number, unit in parts) * SECOND)


def parse(text: str, zone: str, now_ns: int | None = None) -> int:
    """For `--since` and `--until`. A day is its 00:00, and a weekday or a time of day is the latest one."""
    from gridcls.readers.timestamps import AmbiguousTime, BadTime, TimeParser  # slow to import

    try:
        known_zone(zone)
    except ValueError as error:
        raise UserError(f"The time zone is {zone[:80]!r}, but there is {error}.") from None
    now_ns, words = time.time_ns() if now_ns is None else now_ns, " ".join(text.lower().split())
    if words == "now":
        return now_ns
    if (ago_ns := duration_ns(re.sub(r"(?i)^(now)?-| ago$", "", text.strip()))) is not None:
        return max(0, now_ns - ago_ns)
    if re.fullmatch(r"-?[1-9]\d{0,3}", words):  # as Unix seconds it would match everything, or nothing
        raise UserError(f"{text!r} has no unit. Write it like {_EXAMPLES}.")
    written = text
    if words and (found := _DAY_AND_CLOCK.fullmatch(words)):
        written = _dated(found[1], found[2] or "00:00", local(now_ns, zone))
    try:
        return TimeParser(zone=zone).one(written)
    except AmbiguousTime as error:
        raise UserError(f"{text[:80]!r} {error}, as in 2026-03-01T08:00:00+01:00.") from None
    except BadTime:
        raise UserError(
            f"{text[:80]!r} is not a time from 1970 to 2200. Write it like {_EXAMPLES}."
        ) from None


def period(since: str | None, until: str | None, zone: str) -> tuple[int | None, int | None]:
    """Both ends, read against the same present."""
    now_ns = time.time_ns()
    first, last = (None if text is None else parse(text, zone, now_ns) for text in (since, until))
    if first is not None and last is not None and first > last:
        raise UserError(
            f"The period would start at {moment(first, zone, 'seconds')}, after its end at "
            f"{moment(last, zone, 'seconds')}. Swap since and until."
        )
    return first, last


def _dated(day: str | None, clock: str, now: datetime) -> str:
    ahead = clock.zfill(8 if clock.count(":") == 2 else 5) > f"{now:%H:%M:%S}"
    if day in _WEEKDAYS:
        back = (now.weekday() - _WEEKDAYS.index(day)) % 7 or 7 * ahead
    else:
        back = {"today": 0, "yesterday": 1, None: ahead}[day]
    date = now.date() - timedelta(days=back)
    if clock == "00:00":  # which some zones skip or repeat when their clocks change
        return datetime(date.year, date.month, date.day, tzinfo=now.tzinfo).isoformat()
    return f"{date} {clock}"
