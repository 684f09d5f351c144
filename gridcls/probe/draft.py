"""From findings to settings. What is measured goes to `found`, and what could be otherwise to `guessed`."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gridcls.config.detection import Quality
from gridcls.config.settings import MAX_WINDOW_SAMPLES, MIN_WINDOW_SAMPLES
from gridcls.errors import UserError
from gridcls.probe import frequency
from gridcls.probe.findings import SENTINELS, Findings, Found, Options
from gridcls.probe.survey import Key, Survey
from gridcls.readers.files.table_columns import listed
from gridcls.readers.names import read_unit, split_unit
from gridcls.readers.timestamps import SPREADSHEET_DAYS
from gridcls.signals.samples import iso

Sections = dict[str, dict[str, Any]]
_LONGEST_RECORD_S = 60.0


def draft(findings: Findings, options: Options) -> Sections:
    survey = findings.survey
    series = [block for found in findings.signals for block in found.survey.series]
    start = min(int(block.time_ns.min()) for block in series)
    end = max(int(block.time_ns.max()) for block in series)
    count, samples = len(survey.sources), sum(len(block.time_ns) for block in series)
    findings.found += [
        f"{count:,} source{'s' * (count != 1)}: {listed(survey.sources)}",
        f"{samples:,} samples{'' if survey.whole else ' looked at'}, from {iso(start)} to {iso(end)}",
    ]
    if end < 10**17:
        findings.guessed.append("The times are small numbers, taken as seconds from 1970 (--time-unit).")
    if rejected := +survey.rejected:
        findings.found.append("Unreadable: " + ", ".join(f"{n:,} {why}" for why, n in rejected.items()))
    sentinels = _sentinels(findings)
    sections: Sections = {"signal": {}, "window": {}, "signals": {}, "input": findings.input}
    sections |= {"quality": {} if sentinels == SENTINELS else {"sentinels": sentinels}, "sources": {}}
    first, *further = findings.signals
    sections["signal"], sections["window"] = _signal(findings, first, options, start, sections["sources"])
    for found in further:
        signal, window = _signal(findings, found, replace(options, rate_hz=None), start, sections["sources"])
        del signal["kind"]
        sections["signals"][found.kind] = signal | {"window": window}
    if late_s := findings.lateness_s:
        findings.found.append(f"Samples come out of order, up to {late_s:.3g} s late")
        if late_s > 0.8 * Quality().lateness_s:
            sections["quality"]["lateness_s"] = float(min(math.ceil(1.5 * late_s), 600))
    return sections


def _signal(
    findings: Findings, found: Found, options: Options, start_ns: int, sources: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """One kind's signal and window. It adds to `sources` what cannot be learned of them as they are read."""
    survey, rate_hz = found.survey, _rate(findings, found, options, start_ns)
    if found.kind == "phasor":
        _angle_unit(findings, found, rate_hz)
    signal: dict[str, Any] = {"kind": found.kind, "sample_rate_hz": rate_hz}
    nominal_hz = 60.0
    if found.kind != "generic":
        signal["nominal_frequency_hz"] = nominal_hz = frequency.nominal_hz(findings, found, options, rate_hz)
    signal["channels"] = found.channels
    findings.found.append(
        f"A {found.kind} signal at {rate_hz:.10g} samples a second: {', '.join(found.channels)}"
    )
    if others := [f"{hz:.10g}" for hz in sorted(survey.rates) if hz != rate_hz]:
        findings.found.append(
            f"Some sources have {', '.join(others[:8])} samples a second. Each is read at its own rate, and "
            f"the model sees all at {rate_hz:.10g} (--rate)"
        )
    for key, hz in survey.rate_of.items() if findings.rates_are_unstated else ():
        if hz != rate_hz and not survey.parts[key][0].rate_hz:
            sources.setdefault(key[1], {})["sample_rate_hz"] = hz

    usual_s = {"waveform": 8 / nominal_hz, "phasor": 4.0}.get(found.kind, 128 / rate_hz)
    gap_s = max(usual_s / 4, 5 / min([rate_hz, *survey.rates]))
    findings.lateness_s = max(survey.lateness_s(gap_s), findings.lateness_s)
    record_s = _record_length(findings, survey, usual_s, gap_s)
    if record_s:
        signal["triggered"] = True
    elif found is not findings.signals[0] and max(survey.records(gap_s)[0], default=0) > _LONGEST_RECORD_S:
        signal["triggered"] = False
    for source in _unlike_the_rest(survey, bool(record_s), gap_s):
        sources.setdefault(source, {})["triggered"] = not record_s
    # Recorders' files come in every length, and each must give the same events beside any others.
    if found.kind == "waveform" and all(block.triggered for block in survey.series):
        record_s = None
    return signal, _window(findings, found.kind, usual_s, record_s, rate_hz, nominal_hz)


def _rate(findings: Findings, found: Found, options: Options, start_ns: int) -> float:
    rates = found.survey.rates
    if not (rates or options.rate_hz):
        raise UserError("There are too few samples to show a rate. Give more data, or the rate with --rate.")
    # Among equals the middle one, so that the model's form is near most of them.
    commonest = sorted(hz for hz, count in rates.items() if count == max(rates.values()))
    rate_hz = options.rate_hz or commonest[(len(commonest) - 1) // 2]
    days = start_ns in SPREADSHEET_DAYS and found.kind != "waveform" and "time_unit" not in findings.input
    if rate_hz > (1000 if days else 1e6):
        raise UserError(
            f"The times give {rate_hz:,.0f} samples a second. If they count a spreadsheet's days, export "
            "them as dates. Otherwise give --time-unit, or a lower --rate."
        )
    return float(rate_hz)


def _sentinels(findings: Findings) -> list[float]:
    """Without those that a signal itself could take."""
    kept = list(SENTINELS)
    for survey, column in (
        (found.survey, at)
        for found in findings.signals
        for at, role in enumerate(found.channels)
        if role != "stat"
    ):
        if not len(good := survey.good(column, SENTINELS)):
            continue
        low, high = float(good.min()), float(good.max())
        if low < 0 < high and (good == np.rint(good)).all():
            low, high = 2 * low, 2 * high  # a converter's counts, which a disturbance drives further
        for value in [value for value in kept if low <= value <= high]:
            near = np.count_nonzero(np.abs(good - value) < 0.01 * abs(value))
            if np.count_nonzero(survey.values[:, column] == value) <= max(int(near), 1):
                kept.remove(value)
    if dropped := [f"{value:g}" for value in SENTINELS if value not in kept]:
        findings.found.append(
            f"Within the signal's range, and so no sign of missing data: {', '.join(dropped)}"
        )
    return kept


def _angle_unit(findings: Findings, found: Found, rate_hz: float) -> None:
    given, survey = findings.given, found.survey
    columns = [
        at
        for at, role in enumerate(found.channels)
        if role.endswith("_ang") and not read_unit(split_unit(given.names(role)[0])[1])
    ]
    angles = [good for at in columns if len(good := survey.good(at, SENTINELS)) > 1]
    if not angles or "angle_unit" in findings.input:
        return
    low, high = min(float(good.min()) for good in angles), max(float(good.max()) for good in angles)
    if not -math.pi - 0.01 <= low <= high <= (math.pi if low < 0 else 2 * math.pi) + 0.01:
        findings.found.append("Angles are in degrees")
        return
    # In radians, the phases lie 2.09 apart and a wrap is a jump of 6.28. Small angles in degrees do neither.
    radians = np.ptp([good[0] for good in angles]) > 2 or any(
        np.abs(np.diff(good)).max() > 6 for good in angles
    )
    if (
        not radians
        and "freq" in found.channels
        and len(freq := survey.good(found.channels.index("freq"), SENTINELS))
    ):
        # Off the nominal frequency an angle turns, by 360 degrees a second for each hertz.
        off_hz = float(np.median(np.abs(freq - np.round(freq, -1))))
        turn = float(np.median(np.abs(np.diff(angles[0])))) * rate_hz
        radians = math.pi * off_hz < turn < 4 * math.pi * off_hz
    if radians or any(found.channels[at] in given.channels for at in columns):
        findings.input["angle_unit"] = "rad"
    unit = "radians" if "angle_unit" in findings.input else "degrees"
    findings.guessed.append(
        f"Angles lie from {low:.3g} to {high:.3g}, and are taken as {unit} (--angle-unit)."
    )


def _record_length(findings: Findings, survey: Survey, window_s: float, gap_s: float) -> float | None:
    """The seconds in the shortest usual record, if the sources are triggered."""
    lengths, silences = survey.records(gap_s)
    usual_s = float(np.median(lengths)) if lengths else math.inf
    # By sources, or one recorder's many records would outweigh a fleet of PMUs.
    mostly_silent = 2 * len(_unlike_the_rest(survey, False, gap_s)) > len(survey.sources)
    mostly_silent |= (
        _are_records(lengths, silences)
        and max(lengths) < _LONGEST_RECORD_S
        and not _unlike_the_rest(survey, True, gap_s)
    )
    stated = all(block.triggered for block in survey.series)
    continuous = all(block.triggered is False for block in survey.series)
    if lengths and not continuous and (stated or mostly_silent or max(lengths) < 1.5 * window_s):
        note = f"{len(lengths):,} record{'s' * (len(lengths) != 1)} of about {usual_s:.3g} s"
        if stated or mostly_silent:
            findings.found.append(f"{note}: the sources are triggered")
        else:
            findings.guessed.append(f"Only {note}, so the sources are taken as triggered (signal.triggered).")
        return float(np.quantile(lengths, 0.1, method="lower"))
    gaps = f"Gaps: {len(silences):,}, the longest {max(silences):.3g} s" if silences else "No gaps"
    findings.found.append(f"The sources are continuous. {gaps}")
    return None


def _are_records(lengths: list[float], silences: list[float]) -> bool:
    return bool(
        len(silences) > 1
        and bool(lengths)
        and np.median(lengths) < min(_LONGEST_RECORD_S, np.median(silences))
    )


def _unlike_the_rest(survey: Survey, triggered: bool, gap_s: float) -> list[str]:
    """The sources that are clearly continuous where the rest are triggered, or the other way round."""
    keys: dict[str, list[Key]] = {}
    for key, blocks in survey.parts.items():
        if blocks[0].triggered is None:
            keys.setdefault(key[1], []).append(key)
    unlike = []
    for source, own in keys.items():
        lengths, silences = replace(survey.only(own, survey.channels), whole=True).records(gap_s)
        is_long = max(lengths, default=0) > (_LONGEST_RECORD_S if silences else _LONGEST_RECORD_S / 4)
        if is_long if triggered else _are_records(lengths, silences):
            unlike.append(source)
    return unlike


def _window(
    findings: Findings, kind: str, usual_s: float, record_s: float | None, rate_hz: float, nominal_hz: float
) -> dict[str, Any]:
    least_s, length_s = MIN_WINDOW_SAMPLES / rate_hz, min(usual_s, MAX_WINDOW_SAMPLES / 2 / rate_hz)
    if kind == "waveform":
        least_s = 4 / nominal_hz
    # An event is named from a window that has its onset a quarter of the way in.
    if record_s and length_s > record_s * 2 / 3:
        step = 1 / nominal_hz if kind == "waveform" else 4 / rate_hz
        length_s = math.floor(record_s / 2 / step) * step
    if length_s < least_s:
        length_s = least_s if record_s else 2 * least_s
    if length_s == usual_s:
        return {}
    findings.found.append(f"A window of {length_s:.3g} s fits the data, in place of {usual_s:.3g} s")
    if record_s and record_s < length_s:
        findings.found.append(
            "The shortest records are too short for a window, so no model can name their events"
        )
    return {"length_s": float(f"{length_s:.6g}")}
