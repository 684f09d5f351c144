"""The channel names that each kind of signal may have."""

from collections.abc import Sequence
from typing import Literal

Kind = Literal["phasor", "waveform", "generic"]

PHASORS = ("va", "vb", "vc", "ia", "ib", "ic", "v1", "i1")
# A relay's contacts beside its waveforms: 1 while it trips, and 1 while its breaker is closed.
CONTACTS = ("trip", "breaker")
ROLES: dict[str, tuple[str, ...]] = {
    "phasor": (*(f"{name}_{part}" for name in PHASORS for part in ("mag", "ang")), "freq", "rocof", "stat"),
    "waveform": ("va", "vb", "vc", "vn", "vab", "vbc", "vca", "ia", "ib", "ic", "in", *CONTACTS),
}
USUAL_CHANNELS = {
    "phasor": [role for role in ROLES["phasor"] if "1" not in role],
    "waveform": ["va", "vb", "vc", "vn", "ia", "ib", "ic", "in"],
}
MAX_CHANNELS = 256
MIN_SAMPLES_PER_CYCLE = 4


def signal_problems(kind: str, rate_hz: float, nominal_hz: float, channels: Sequence[str]) -> list[str]:
    """Everything that is wrong with this description of a signal."""
    problems = []
    if kind not in (*ROLES, "generic"):
        problems.append(f"kind is {kind!r}: use 'phasor', 'waveform' or 'generic'")
    if not 1 <= len(channels) <= MAX_CHANNELS:
        problems.append(f"there are {len(channels)} channels: name between 1 and {MAX_CHANNELS}")
    if len(set(channels)) < len(channels):
        problems.append("a channel is named twice: name each once")
    if strange := [name for name in channels if name not in ROLES.get(kind, channels)]:
        problems.append(f"{strange} are not {kind} channels: use any of {', '.join(ROLES[kind])}")
    if not (rate_hz > 0 and nominal_hz > 0):
        problems.append("sample_rate_hz and nominal_frequency_hz must be above 0")
    elif kind == "waveform" and rate_hz < MIN_SAMPLES_PER_CYCLE * nominal_hz:
        problems.append(
            f"sample_rate_hz is {rate_hz:g}: a waveform needs {MIN_SAMPLES_PER_CYCLE} samples a cycle or more"
        )
    return problems
