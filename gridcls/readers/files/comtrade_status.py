"""What a record's status channels say: a trip, a breaker's position, or the bits of a PMU's STAT word."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridcls.readers.channel_names import Channel, words
from gridcls.signals.samples import Floats

_BREAKER = r"(52|cb|bkr|brk|breaker|xcbr|qa|q 0)"
_KINDS = {
    "trip": re.compile(r"\b(trip[abc]?|tripped|trp|3 pt)\b"),
    "open": re.compile(rf"\b52 (\d+ )?b[abc]?\b|\b{_BREAKER}\b.*\b(open|opened|opn|off)\b"),
    "closed": re.compile(
        rf"\b52 (\d+ )?a[abc]?\b|\b{_BREAKER}\b.*\b(closed|clsd|on|status|pos|position)\b|^(cb|bkr|breaker)$"
    ),
}
_NOT_A_STATE = re.compile(
    r"\b(coil|circuit|cct|sup|superv\w*|monitor|fail\w*|block\w*|blk|alarm|al|enabled?|ready|reset|test|"
    r"cmd|command|mcb|spring|healthy|ok|not|no)\b"
)
# The names in the IEEE schema for phasor data. Its other bits say nothing against the data.
_STAT_BITS = {"pmutr": 11, "sort": 12, "sync": 13, "pmusync": 13, "pmuerr": 14, "dtvld": 15}
_STAT_WORDS = {"data invalid": "dtvld", "invalid data": "dtvld", "pmu error": "pmuerr"}
_MAX_USED = 512


class Contact(NamedTuple):
    at: int  # among the status channels
    kind: str  # trip, open or closed


def contacts(status: Sequence[Channel], circuits: dict[str, str]) -> dict[str, list[Contact]]:
    """Those of each circuit, given with its label. One that names no circuit is of the first."""
    found: dict[str, list[Contact]] = {name: [] for name in circuits}
    labels = sorted(((_text(label), name) for name, label in circuits.items()), key=lambda one: -len(one[0]))
    left = _MAX_USED if circuits else 0
    for at, channel in enumerate(status):
        text = _text(channel.name)
        kind = next((kind for kind, pattern in _KINDS.items() if pattern.search(text)), None)
        if kind and not _NOT_A_STATE.search(text) and (left := left - 1) >= 0:
            said = f" {_text(channel.circuit)} | {text} "
            owner = next((name for label, name in labels if label and f" {label} " in said), "")
            found[owner].append(Contact(at, kind))
    return found


def contact_columns(own: list[Contact], bits: dict[int, Floats], carries_current: bool) -> dict[str, Floats]:
    """`trip` is any of the trips. `breaker` is the first contact that moves, or else the first."""
    there = [(one.kind, bits[one.at]) for one in own if one.at in bits]
    found = {}
    if trips := [values > 0 for kind, values in there if kind == "trip" and not (values > 0).all()]:
        found["trip"] = np.any(trips, axis=0).astype(np.float32)
    positions = [1 - values if kind == "open" else values for kind, values in there if kind != "trip"]
    # A contact that stays open while current flows is not wired.
    believed = [closed for closed in positions if (closed > 0).any() or not carries_current]
    moving = [closed for closed in believed if (closed > 0).any() and (closed == 0).any()]
    if believed:
        found["breaker"] = (moving or believed)[0]
    return found


def stat_bits(status: Sequence[Channel], beside: str) -> dict[int, int]:
    """Each bit's channel. Of several PMUs' words, that whose names begin most like the channel `beside`."""
    found: list[dict[int, int]] = []
    for at, channel in enumerate(status[: 8 * _MAX_USED]):
        numbered = re.fullmatch(r"S([0-9A-F])", channel.phase.upper())
        name = re.split(r"[:_ .]", channel.name.lower())[-1]
        name = _STAT_WORDS.get(" ".join(_text(channel.name).split()[-2:]), name)
        if (bit := int(numbered[1], 16) if numbered else _STAT_BITS.get(name)) is not None:
            if not found or bit in found[-1]:
                found.append({})
            found[-1][bit] = at

    def likeness(word: dict[int, int]) -> int:
        name = status[min(word.values())].name
        return max(size for size in range(len(name[:200]) + 1) if beside.startswith(name[:size]))

    return max((word for word in found if 15 in word), key=likeness, default={})


def stat_column(word: dict[int, int], bits: dict[int, Floats]) -> dict[str, Floats]:
    there = [(bits[at] > 0) * 2**bit for bit, at in word.items() if at in bits]
    return {"stat": np.sum(there, axis=0).astype(np.float32)} if there else {}


def _text(name: str) -> str:
    return " ".join(words(name)).lower()
