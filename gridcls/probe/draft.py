"""From findings to settings. What is measured goes to `found`, and what could be otherwise to `guessed`."""

import math
from typing import Any

import numpy as np

from gridcls.config.detection import Quality
from gridcls.config.settings import MAX_WINDOW_SAMPLES, MIN_WINDOW_SAMPLES
from gridcls.errors import UserError
from gridcls.probe.findings import SENTINELS, Findings, Options
from gridcls.readers.files.table_columns import listed
from gridcls.readers.names import read_unit, split_unit
from gridcls.readers.timestamps import SPREADSHEET_DAYS
from gridcls.signals.samples import iso

Sections = dict[str, dict[str, Any]]


def draft(findings: Findings, options: Options) -> Sections:
    survey = findings.survey
    start = min(int(block.time_ns.min()) for block in survey.series)
    end = max(int(block.time_ns.max()) for block in survey.series)
    count = len(survey.sources)
    findings.found += [
        f"{count:,} source{'s' * (count != 1)}: {listed(survey.sources)}",
        f"{len(survey.values):,} samples{'' if survey.whole else ' looked at'}, "
        f"from {iso(start)} to {iso(end)}",
    ]
    if end < 10**17:
        findings.guessed.append("The times are small numbers, taken as seconds from 1970 (--time-unit).")
    if rejected := +survey.rejected:
        findings.found.append("Unreadable: " + ", ".join(f"{n:,} {why}" for why, n in rejected.items()))
    rate_hz = _rate(findings, options, start)
    sentinels, channels = _sentinels(findings), list(findings.channels)
    if findings.kind == "phasor":
        _angle_unit(findings, rate_hz)
    measured_hz = _frequency(findings, channels)
    findings.found.append(
        f"A {findings.kind} signal at {rate_hz:.10g} samples a second: {', '.join(channels)}"
    )
    signal: dict[str, Any] = {"kind": findings.kind, "sample_rate_hz": rate_hz}
    nominal_hz = 60.0
    if findings.kind != "generic":
        signal["nominal_frequency_hz"] = nominal_hz = _nominal(findings, options, measured_hz, rate_hz)
    signal["channels"] = channels

    usual_s = {"waveform": 8 / nominal_hz, "phasor": 4.0}.get(findings.kind, 128 / rate_hz)
    gap_s = max(usual_s / 4, 5 / min([rate_hz, *survey.rates]))
    record_s = _record_length(findings, usual_s, gap_s)
    if record_s:
        signal["triggered"] = True
    quality: dict[str, Any] = {} if sentinels == SENTINELS else {"sentinels": sentinels}
    if late_s := max(survey.lateness_s(gap_s), findings.lateness_s):
        findings.found.append(f"Samples come out of order, up to {late_s:.3g} s late")
        if late_s > 0.8 * Quality().lateness_s:
            quality["lateness_s"] = float(min(math.ceil(1.5 * late_s), 600))
    window = _window(findings, usual_s, record_s, rate_hz, nominal_hz)
    return {"signal": signal, "window": window, "input": findings.input, "quality": quality}


def _rate(findings: Findings, options: Options, start_ns: int) -> float:
    rates = findings.survey.rates
    if not (rates or options.rate_hz):
        raise UserError("There are too few samples to show a rate. Give more data, or the rate with --rate.")
    rate_hz = options.rate_hz or rates.most_common(1)[0][0]
    days = start_ns in SPREADSHEET_DAYS and findings.kind != "waveform" and "time_unit" not in findings.input
    if rate_hz > (1000 if days else 1e6):
        raise UserError(
            f"The times give {rate_hz:,.0f} samples a second. If they count a spreadsheet's days, export "
            "them as dates. Otherwise give --time-unit, or a lower --rate."
        )
    if others := [f"{hz:.10g}" for hz in rates if hz != rate_hz]:
        findings.guessed.append(
            f"Some data has {', '.join(others[:6])} samples a second. Files are resampled to {rate_hz:.10g} "
            "(--rate), but a topic must have one rate."
        )
    return float(rate_hz)


def _sentinels(findings: Findings) -> list[float]:
    """Without those that the signal itself could take."""
    survey, kept = findings.survey, list(SENTINELS)
    for column, role in enumerate(findings.channels):
        if role == "stat" or not len(good := survey.good(column, SENTINELS)):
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


def _angle_unit(findings: Findings, rate_hz: float) -> None:
    given, survey = findings.mapping.input, findings.survey
    columns = [
        at
        for at, role in enumerate(findings.channels)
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
        and "freq" in findings.channels
        and len(freq := survey.good(findings.channels.index("freq"), SENTINELS))
    ):
        # Off the nominal frequency an angle turns, by 360 degrees a second for each hertz.
        off_hz = float(np.median(np.abs(freq - np.round(freq, -1))))
        turn = float(np.median(np.abs(np.diff(angles[0])))) * rate_hz
        radians = math.pi * off_hz < turn < 4 * math.pi * off_hz
    if radians or any(findings.channels[at] in given.channels for at in columns):
        findings.input["angle_unit"] = "rad"
    unit = "radians" if "angle_unit" in findings.input else "degrees"
    findings.guessed.append(
        f"Angles lie from {low:.3g} to {high:.3g}, and are taken as {unit} (--angle-unit)."
    )


def _frequency(findings: Findings, channels: list[str]) -> float | None:
    """The grid's frequency as the data shows it. Takes out of `channels` a `freq` that is not one."""
    if findings.kind == "waveform":
        return findings.survey.strongest_hz(list(range(len(channels))), SENTINELS)
    if findings.kind == "generic" or "freq" not in channels:
        return None
    good = findings.survey.good(channels.index("freq"), SENTINELS)
    if not good.any():
        return None
    median = float(np.median(good[good != 0]))
    if 40_000 < median < 70_000:
        findings.input["scale"] = {"freq": 0.001}
        findings.guessed.append("The frequency is in millihertz, and is scaled in [input.scale].")
        return median / 1000
    if not 10 < median < 450 and len(channels) > 1:
        channels.remove("freq")
        findings.input["channels"].pop("freq", None)
        findings.guessed.append(
            f"The frequency is about {median:.3g}, which is not hertz, so it is left out."
        )
        return None
    return median


def _nominal(findings: Findings, options: Options, measured_hz: float | None, rate_hz: float) -> float:
    if options.nominal_hz:
        return options.nominal_hz
    if known := findings.stated_nominal_hz or measured_hz:
        nominal_hz = min((50.0, 60.0), key=lambda hz: abs(hz - known)) if 40 < known < 70 else round(known, 1)
        findings.found.append(f"A {nominal_hz:g} Hz grid")
        return float(nominal_hz)
    fifty = rate_hz % 25 == 0 and rate_hz % 60 != 0
    findings.guessed.append(f"A {50 if fifty else 60} Hz grid, from the sample rate alone (--nominal-hz).")
    return 50.0 if fifty else 60.0


def _record_length(findings: Findings, window_s: float, gap_s: float) -> float | None:
    """The seconds in the shortest usual record, if the sources are triggered."""
    lengths, silences = findings.survey.records(gap_s)
    usual_s = float(np.median(lengths)) if lengths else math.inf
    mostly_silent = len(silences) > 1 and usual_s < min(60, float(np.median(silences)))
    if lengths and (findings.records or mostly_silent or max(lengths) < 1.5 * window_s):
        note = f"{len(lengths):,} record{'s' * (len(lengths) != 1)} of about {usual_s:.3g} s"
        if findings.records or mostly_silent:
            findings.found.append(f"{note}: the sources are triggered")
        else:
            findings.guessed.append(f"Only {note}, so the sources are taken as triggered (signal.triggered).")
        return float(np.quantile(lengths, 0.1, method="lower"))
    gaps = f"Gaps: {len(silences):,}, the longest {max(silences):.3g} s" if silences else "No gaps"
    findings.found.append(f"The sources are continuous. {gaps}")
    return None


def _window(
    findings: Findings, usual_s: float, record_s: float | None, rate_hz: float, nominal_hz: float
) -> dict[str, Any]:
    least_s, length_s = MIN_WINDOW_SAMPLES / rate_hz, min(usual_s, MAX_WINDOW_SAMPLES / 2 / rate_hz)
    if findings.kind == "waveform":
        least_s = 4 / nominal_hz
    # An event is named from a window that has its onset a quarter of the way in.
    if record_s and length_s > record_s * 2 / 3:
        step = 1 / nominal_hz if findings.kind == "waveform" else 4 / rate_hz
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
