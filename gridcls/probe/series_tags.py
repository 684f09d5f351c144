"""Which tags of Influx points name the source and the channel. A site calls them what it likes."""

import re
from collections.abc import Sequence
from typing import Any

from gridcls.config.mapping import Input
from gridcls.readers.channel_roles import Channel, guess_circuits
from gridcls.readers.messages.json_paths import join_path
from gridcls.readers.names import SOURCES, fold, split_tag

Points = Sequence[dict[str, Any]]
_MAX_TAGS, _MAX_NAMES = 64, 256


def _columns(points: Points) -> dict[str, list[str | None]]:
    """Each tag's values by its field's path, and then the measurements."""
    keys = list(dict.fromkeys(key for point in points for key in point["tags"] if key.isprintable()))
    tags = {
        join_path(("tags", key)): [point["tags"].get(key) for point in points] for key in keys[:_MAX_TAGS]
    }
    return tags | {"name": [point["name"] for point in points]}


def channel_tag(points: Points) -> str | None:
    """With one value a line: the tag whose values name the most roles."""

    def roles(values: list[str | None]) -> int:
        names = list(dict.fromkeys(filter(None, values)))[:_MAX_NAMES]
        channels = [Channel((split_tag(name, Input().tag_pattern) or ("", name))[1]) for name in names]
        return max(len(guess_circuits(channels, kind).roles) for kind in ("phasor", "waveform"))

    counts = {path: roles(values) for path, values in _columns(points).items()}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def source_tag(points: Points, channel: str | None) -> str | None:
    """The tag that best tells apart points of one time, or several joined by `+` if no one does."""
    columns, stamps = _columns(points), [point["timestamp"] for point in points]
    names = columns.pop(channel or "", None) or [min(point["fields"]) for point in points]

    def apart(*paths: str) -> int:
        rows = zip(stamps, names, *(columns[path] for path in paths), strict=True)
        return len({row for row in rows if None not in row[2:]})

    def usual(path: str) -> tuple[bool, int, int]:
        # Telegraf gives every point its own host, and a measurement's name is seldom a device's.
        key = fold(path.removeprefix("tags."))
        rank = SOURCES.index(key) if key in SOURCES else len(SOURCES)
        return path in ("name", "tags.host"), rank, len(set(columns[path]))

    likeliest_first, together = sorted(columns, key=usual), apart()
    fit = [path for path in likeliest_first if apart(path) > (together if usual(path)[0] else together / 2)]
    if not fit:
        return None
    chosen = [max(fit, key=apart)]
    for path in likeliest_first:
        if apart(*chosen, path) > apart(*chosen) and re.fullmatch(r"(tags\.)?[^.+]+", path):
            chosen.append(path)
    return (
        "+".join(path.removeprefix("tags.") for path in sorted(chosen, key=usual))
        if chosen[1:]
        else chosen[0]
    )
