"""Classes, measures and lengths of time, as an engineer would say them."""

from typing import Any, NamedTuple

from gridcls.records import Incident
from gridcls.reports import times

_TITLES = {
    "sag": "Voltage sag",
    "swell": "Voltage swell",
    "rocof": "Fast change of frequency",
    "fault_lg": "Line-to-ground fault",
    "fault_ll": "Line-to-line fault",
    "fault_llg": "Double line-to-ground fault",
    "fault_lll": "Three-phase fault",
    "generation_loss": "Loss of generation",
    "load_loss": "Loss of load",
    "unknown": "Unclassified change",
}


class Figure(NamedTuple):
    name: str
    value: str
    detail: str = ""


def title(name: str) -> str:
    """
    >>> title("fault_lg"), title("frequency_drop"), title("VT fuse")
    ('Line-to-ground fault', 'Frequency drop', 'VT fuse')
    """
    return _TITLES.get(name) or name[:1].upper() + name[1:].replace("_", " ")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    """
    >>> [duration(s) for s in (0.0042, 0.0833, 12.34, 150, 7200, 259200)]
    ['4.2 ms', '83 ms', '12.3 s', '2.5 min', '2 h', '3 days']
    """
    if seconds < 0.9995:
        return f"{round(seconds * 1000, int(seconds < 0.01)):g} ms"
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):,g} {unit}"
    return f"{seconds:.3g} s"


def clock(time_ns: int, zone: str, fine: bool = False) -> str:
    at = times.local(time_ns, zone)
    return f"{at:%Y-%m-%d %H:%M:%S}{f'.{at.microsecond // 1000:03}' * fine} {at.tzname()}"


def figures(measures: dict[str, Any], nominal_hz: float | None = None) -> list[Figure]:
    """The measures that are there, the most telling first."""
    has = {name: value for name, value in measures.items() if value is not None}

    def lasting(seconds: float) -> tuple[str, str]:
        cycles = f"{seconds * nominal_hz:.1f} cycles" if nominal_hz and seconds < 1 else ""
        return duration(seconds), cycles

    found = []
    if "fault_current" in has or "fault_phases" in has:
        current = has.get("fault_current")
        size = "" if current is None else f"{current:,.0f} A" if current >= 100 else f"{current:.3g} A"
        found.append(Figure("Fault", f"{has.get('fault_phases', '')} {size}".strip(), "RMS" * bool(size)))
    if "clearing_s" in has:
        found.append(Figure("Cleared in", *lasting(has["clearing_s"])))
    if has.get("trips"):
        shots = f"{counted(has['trips'], 'trip')}, {counted(has.get('recloses', 0), 'reclose')}"
        found.append(
            Figure("Breaker", "locked out", shots) if has.get("lockout") else Figure("Breaker", shots)
        )
    phases = "/".join(has.get("phases", ())).upper()
    phases = "positive sequence" if phases == "1" else phases and f"phase {phases}"
    swell = "peak_pu" in has and has.get("residual_pu") == has["peak_pu"]
    if "residual_pu" in has and not swell:
        found.append(Figure("Lowest voltage", f"{has['residual_pu']:.2f} pu", phases))
    if "peak_pu" in has:
        found.append(Figure("Highest voltage", f"{has['peak_pu']:.2f} pu", phases * swell))
    if "duration_s" in has:
        value, cycles = lasting(has["duration_s"])
        found.append(Figure("Duration", value, ", ".join(filter(None, (cycles, has.get("category"))))))
    if "transient_pu" in has:
        found.append(Figure("Transient", f"{has['transient_pu']:.2f} pu"))
    found += _frequency(has) + _oscillation(has)
    if not found and has.get("changed"):
        found.append(Figure("Step in", ", ".join(has["changed"])))
    return found


def _frequency(has: dict[str, Any]) -> list[Figure]:
    found = []
    if "frequency_hz" in has:
        found.append(Figure("Frequency", f"{has['frequency_hz']:.3f} Hz", "at its extreme"))
    if "change_hz" in has:
        settled = f"settled at {has['settled_hz']:.3f} Hz" if "settled_hz" in has else ""
        found.append(Figure("Change", f"{has['change_hz'] * 1000:+,.0f} mHz", settled))
    if "rocof_hz_per_s" in has:
        found.append(Figure("ROCOF", f"{has['rocof_hz_per_s']:+.2f} Hz/s"))
    return found


def _oscillation(has: dict[str, Any]) -> list[Figure]:
    found = []
    if "mode_hz" in has:
        found.append(Figure("Mode", f"{has['mode_hz']:.2f} Hz"))
    if "amplitude" in has:
        quantity, size = has.get("oscillating", "frequency"), has["amplitude"]
        value = f"{size * 1000:.3g} mHz" if quantity == "frequency" else f"{size * 100:.3g} % of {quantity}"
        found.append(Figure("Amplitude", value, "in frequency" * (quantity == "frequency")))
    if "damping_ratio" in has:
        percent = round(has["damping_ratio"] * 100, 1) + 0
        found.append(Figure("Damping", f"{percent:.1f} %", "it grew" * (percent < 0)))
    return found


def brief(measures: dict[str, Any]) -> str:
    """
    >>> brief({"residual_pu": 0.42, "duration_s": 0.083, "phases": ["a"]})
    '0.42 pu, for 83 ms'
    """
    leads = {"Duration": "for", "Cleared in": "cleared in", "Damping": "damping", "Step in": "step in"}
    leads |= {"Highest voltage": "up to", "Transient": "transient of"}
    return ", ".join(f"{leads.get(one.name, '')} {one.value}".strip() for one in figures(measures))


def measures_of(incident: Incident) -> dict[str, Any]:
    """An incident's longest duration may be another source's. Beside a depth, it must be that dip's own."""
    depth = incident.measures.get("residual_pu")
    own = next((one.measures for one in incident.ranked if one.measures.get("residual_pu") == depth), {})
    return incident.measures | {name: own[name] for name in ("duration_s",) if name in own}
