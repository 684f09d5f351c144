"""The nominal frequency to draft, and the unit in which PMUs report theirs."""

from collections import Counter

import numpy as np

from gridcls.probe.findings import SENTINELS, Findings, Found, Options
from gridcls.readers.files.table_columns import listed
from gridcls.signals import nominal_frequency
from gridcls.signals.quality import is_sentinel
from gridcls.signals.samples import Block, Floats

_GRIDS_HZ = (16.7, 25.0, *nominal_frequency.MAINS_HZ, 400.0)
_DEVIATIONS = ("the deviation from nominal in hertz", "the deviation from nominal in millihertz")
_SCALES = {"millihertz": 0.001, _DEVIATIONS[1]: 0.001}


def nominal_hz(findings: Findings, found: Found, options: Options, rate_hz: float) -> float:
    """The commonest. It sets the scale of `freq`, or takes out of the channels one that is no frequency."""
    reports = {block.source: _reports(block, found) for block in found.survey.series}
    units = Counter(_unit(own) for own in reports.values() if own.any())
    unit = units.most_common(1)[0][0] if units else "hertz"
    if units["hertz"] and (
        odd := [name for name, own in reports.items() if own.any() and _unit(own) != "hertz"]
    ):
        findings.warnings.append(
            f"Some frequencies are in hertz, but not those of {listed(odd)}, which will be misread. "
            'Leave freq out of their channels under [sources."NAME"].'
        )
        unit = "hertz"
    shown: Counter[float] = Counter()
    for block in found.survey.series:
        own = reports[block.source] * _SCALES.get(unit, 1) if unit in ("hertz", "millihertz") else None
        if hz := _shown(block, found, own) or block.nominal_hz:
            shown[hz] += 1
    fifty = rate_hz % 25 == 0 and rate_hz % 60 != 0
    nominal = options.nominal_hz or (shown.most_common(1)[0][0] if shown else 50.0 if fifty else 60.0)
    if len(shown) > 1:
        grids = " and ".join(f"{hz:g}" for hz in sorted(shown))
        findings.found.append(f"Grids of {grids} Hz. Each source is read at its own")
    elif shown and not options.nominal_hz:
        findings.found.append(f"A {nominal:g} Hz grid")
    elif not options.nominal_hz:
        findings.guessed.append(f"A {nominal:g} Hz grid, from the sample rate alone (--nominal-hz).")

    if scale := (_SCALES | {"per unit": nominal}).get(unit):
        findings.input["scale"] = {"freq": scale}
    if unit in _DEVIATIONS:
        findings.input["frequency_offset_hz"] = nominal
    if unit and unit != "hertz":
        named = "input.frequency_offset_hz and [input.scale]" if unit in _DEVIATIONS else "[input.scale]"
        findings.guessed.append(f"The frequency is taken as {unit} ({named}).")
    elif not unit and len(found.channels) > 1:
        found.channels.remove("freq")
        findings.input["channels"].pop("freq", None)
        findings.warnings.append(
            "The frequency is in no known unit, so it is not read. To read it, add freq to signal.channels, "
            "and convert it with [input.scale] and input.frequency_offset_hz."
        )
    return float(nominal)


def _reports(block: Block, found: Found) -> Floats:
    if found.kind != "phasor" or "freq" not in found.channels:
        return block.values[:0, 0]
    reports = block.values[:, found.channels.index("freq")]
    return reports[~(np.isnan(reports) | is_sentinel(reports, SENTINELS))]


def _unit(reports: Floats) -> str:
    """Empty if it is none that is known. A true frequency hardly spreads, and millihertz do."""
    low, median, high = np.quantile(reports[reports != 0], [0.25, 0.5, 0.75]).tolist()
    whole = bool((reports == np.rint(reports)).all())
    if 40_000 < median < 70_000:
        return "millihertz"
    on_a_grid = 40 < median < 70 or any(abs(median / hz - 1) < 0.03 for hz in _GRIDS_HZ)
    if on_a_grid and not (whole and high > low) and high - low < 0.1 * median:
        return "hertz"
    if abs(median - 1) < 0.05 and high - low < 0.02 and not whole:
        return "per unit"
    if abs(np.median(reports)) > 1000:
        return ""
    return _DEVIATIONS[whole or bool(np.quantile(np.abs(reports), 0.9) > 3)]


def _shown(block: Block, found: Found, reports: Floats | None) -> float | None:
    if found.kind == "waveform":
        waves = np.where(is_sentinel(block.values, SENTINELS), np.nan, block.values)
        # A line may be dead at first.
        starts = range(0, len(waves), max(1, len(waves) // 4))
        choices = [*nominal_frequency.MAINS_HZ, block.nominal_hz or 50.0]
        tones = (nominal_frequency.of_waves(block.time_ns[at:], waves[at:], choices) for at in starts)
        return next(filter(None, tones), None)
    if reports is None or not reports.any():
        return None
    median = float(np.median(reports[reports != 0]))
    nearest = min(_GRIDS_HZ, key=lambda hz: abs(hz - median))
    # A dead PMU's 65.536 Hz says nothing.
    return nearest if abs(median / nearest - 1) < 0.08 else None
