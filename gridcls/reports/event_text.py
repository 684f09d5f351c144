"""An event in words, for the screen and for `events show`."""

from typing import Any

from gridcls.records import Guess, Subject
from gridcls.reports.terminal_plot import Timeline
from gridcls.signals.samples import SECOND
from gridcls.store.captures import StoredCapture
from gridcls.text import one_line

_MEASURES = {
    "category": "{}",
    "duration_s": "{:.3g} s",
    "residual_pu": "down to {:.2f} pu",
    "peak_pu": "up to {:.2f} pu",
    "phases": "on {}",
    "transient_pu": "transient of {:.2f} pu",
    "frequency_hz": "{:.3f} Hz",
    "rocof_hz_per_s": "{:+.2f} Hz/s",
    "change_hz": "moved {:+.3f} Hz",
    "settled_hz": "settled at {:.3f} Hz",
    "mode_hz": "mode {:.2f} Hz",
    "oscillating": "in {}",
    "amplitude": "amplitude {:.3g}",
    "damping_ratio": "damping {:.1%}",
    "fault_phases": "fault {}",
    "fault_current": "current {:.4g}",
    "clearing_s": "cleared in {:.3g} s",
    "trips": "trips {}",
    "recloses": "recloses {}",
    "lockout": "locked out",
    "changed": "step in {}",
}


def signal(kind: str, rate_hz: float, nominal_hz: float | None) -> str:
    rate = f"{rate_hz:g}/s" if rate_hz >= 1 else f"every {1 / rate_hz:g} s"
    return f"{kind} {rate}" + (f" at {nominal_hz:g} Hz" if nominal_hz and kind != "generic" else "")


def measures(values: dict[str, Any]) -> str:
    parts = []
    if values.get("residual_pu") == values.get("peak_pu"):  # a swell's residual is its peak
        values = values | {"residual_pu": None}
    for name, form in _MEASURES.items():
        if (value := values.get(name)) not in (None, "", []) and (value or isinstance(value, float)):
            parts.append(form.format("/".join(map(str, value)) if isinstance(value, list) else value))
    return one_line(", ".join(parts))


def shares(values: dict[str, float], most: int = 3) -> str:
    """The largest, without those that round to nothing."""
    largest = sorted(values.items(), key=lambda pair: -pair[1])[:most]
    return ", ".join(f"{one_line(name)} {share:.0%}" for name, share in largest if share >= 0.005)


def guessed(guess: Guess) -> str:
    return shares(guess.proba) + ("; far from every class" if guess.novelty > 1 else "")


def whole(subject: Subject, capture: StoredCapture) -> Timeline:
    """All of a capture, with the subject's place in it."""
    rate_hz = capture.signal.sample_rate_hz
    onset, finish = ((at - capture.start_ns) / SECOND * rate_hz for at in (subject.start_ns, subject.end_ns))
    return Timeline(0, len(capture.values), onset, max(onset, finish), rate_hz)
