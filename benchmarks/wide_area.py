"""Measures the slow time scale: on real recordings, on events added to real noise, and in calm.

python -m benchmarks.wide_area recordings losses oscillations restarts day
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

from gridcls.signals.samples import SECOND, iso
from gridcls.stream.detect.engine import Engine
from tests.grids import Result, rows, run, seconds
from tests.wide_area import frequency_only, loss, recorded, settings_for, swing, wander

RATE = 10
# The size, the fall in 4 s, and the time to the nadir. The first is the smallest at its weakest sensor.
LOSSES = [(0.027, 0.013, 13), (0.027, 0.016, 13), (0.027, 0.019, 8), (0.06, 0.03, 13), (0.134, 0.08, 9)]


def ambient(data):
    return [block.values[:, 0].astype(float) - 50 for block in recorded(data / "ambient.parquet")[1]]


def backgrounds(data):
    """Each makes so many readings of undisturbed frequency, from nominal."""
    sockets = ambient(data)
    terminals = [block.values[:4200, 0] - 60.0 for block in recorded(data / "new-england.parquet")[1][1:]]
    terminals = [series.reshape(-1, 3).mean(axis=1) for series in terminals]

    def piece(choices, count, rng):
        series = choices[rng.integers(len(choices))]
        first = rng.integers(len(series) - count)
        return series[first : first + count]

    return {
        "ambient x 0.3": lambda count, rng: 0.3 * piece(sockets, count, rng),
        "new-england": lambda count, rng: piece(terminals, count, rng),
        "coloured noise": lambda count, rng: wander(count, RATE, 0.002, rng),
        "ambient": lambda count, rng: piece(sockets, count, rng),
    }


def sensed(change_hz, source, rng):
    """With a sensor's own noise and resolution."""
    hertz = 60 + change_hz + rng.normal(0, rng.uniform(0.0002, 0.0015), len(change_hz))
    return frequency_only(np.round(hertz, rng.choice([3, 4])), RATE, str(source))


def recordings(data, _):
    channels, blocks = recorded(data / "new-england.parquet")
    engine, result, found_s = Engine(settings_for(30, 60, channels)), Result(), {}
    for second in range(180):
        result.add(
            report := engine.feed([rows(block, slice(30 * second, 30 * second + 30)) for block in blocks])
        )
        for finding in report.findings:
            if "oscillation" in finding.event.conditions:
                found_s.setdefault(finding.event.source, second + 1)
    modes = [event.measures["mode_hz"] for event in result.events if "mode_hz" in event.measures]
    times = sorted(found_s.values())
    print(f"new-england: {dict(Counter(result.names))}, at {min(modes)} to {max(modes)} Hz")
    print(
        f"  published at {times[0]} to {times[-1]} s, and by 75 s at {sum(one <= 75 for one in times)} of 35"
    )
    for name, rate in (("ambient", 10), ("toledo", 0.5), ("britain", 1 / 15)):
        channels, blocks = recorded(data / f"{name}.parquet")
        result = run(settings_for(rate, 50, channels), *blocks)
        print(f"{name}: {dict(Counter(result.names))}")
        for event in (event for event in result.events if event.conditions):
            span = f"{iso(event.start_ns)[11:19]} to {iso(event.end_ns)[11:19]}"
            print(f"  {span} {event.conditions} {event.measures}")


def losses(data, options):
    print(f"Of {options.trials} losses after 15 s: found as one event, and of those measured within 10 mHz")
    at = np.arange(45 * RATE) / RATE
    for name, background in backgrounds(data).items():
        for shape in LOSSES:
            rng, blocks, truth = np.random.default_rng(options.seed), [], {}
            for trial in range(options.trials):
                since = at - 15 - rng.uniform(0, 2)
                change = background(len(at), rng) + loss(since, *shape)
                truth[str(trial)] = (
                    change[(since > 0) & (since < 16)].min() - change[abs(since + 1) < 1].mean()
                )
                blocks.append(sensed(change, trial, rng))
            events = run(settings_for(RATE), *blocks).events
            count = Counter(event.source for event in events if "frequency_drop" in event.conditions)
            drops = [event for event in events if event.name == "frequency_drop" and count[event.source] == 1]
            near = sum(abs(event.measures["change_hz"] - truth[event.source]) < 0.01 for event in drops)
            print(
                f"  {name:15} {shape[0] * 1e3:3.0f} mHz, {shape[1] * 1e3:2.0f} in 4 s: {len(drops)}, {near}"
            )


def oscillations(data, options):
    print(
        f"Of {options.trials} steady oscillations of 0.3 to 1.3 Hz, for 35 s after 25 s: found within 0.03 Hz"
    )
    at = np.arange(60 * RATE) / RATE
    for name, background in backgrounds(data).items():
        for amplitude in (0.003, 0.005, 0.01) if name != "new-england" else ():  # that has its own
            rng = np.random.default_rng(options.seed)
            modes = rng.uniform(0.3, 1.3, options.trials)
            blocks = [
                sensed(background(len(at), rng) + swing(at, hz, amplitude, 25), n, rng)
                for n, hz in enumerate(modes)
            ]
            events = run(settings_for(RATE), *blocks).events
            right = {
                e.source for e in events if abs(e.measures.get("mode_hz", 0) - modes[int(e.source)]) < 0.03
            }
            missed = sorted(hz for n, hz in enumerate(modes) if str(n) not in right)
            paged = sum(event.severity == "critical" for event in events)
            note = f", the missed at {missed[0]:.2f} to {missed[-1]:.2f} Hz" if missed else ""
            print(f"  {name:15} {amplitude * 1e3:2.0f} mHz: {len(right):4}, {paged} taken for growing{note}")


def restarts(data, _):
    """A new source does not yet know that its grid wanders."""
    pieces = [
        series[first : first + 2400]
        for series in ambient(data)
        for first in range(0, len(series) - 1200, 150)
    ]
    blocks = [frequency_only(50 + piece, RATE, str(number)) for number, piece in enumerate(pieces)]
    events = run(settings_for(RATE, 50), *blocks).events
    print(f"{len(blocks)} starts in ambient, for up to 4 minutes: {dict(Counter(e.name for e in events))}")


def day(data, options):
    """The real recordings, forwards and backwards in turn and joined without a step; and coloured noise."""
    rng, count, sockets = np.random.default_rng(options.seed), 86_400 * RATE, ambient(data)
    steps = np.concatenate([np.diff(sockets[at][::way]) for at in rng.integers(0, 8, 80) for way in (1, -1)])
    for name, shared in (
        ("real, repeated", np.cumsum(steps)[:count]),
        ("coloured noise", wander(count, RATE, 0.0045, rng)),
    ):
        events = []
        for source in range(options.sources):
            block = sensed(shared, source, rng)
            hours = (rows(block, slice(first, first + 36_000)) for first in range(0, count, 36_000))
            events += run(settings_for(RATE), *hours).events
        starts = np.sort([event.start_ns for event in events])
        moments = int(len(starts) > 0) + int((np.diff(starts) > 30 * SECOND).sum())
        names = dict(Counter(event.name for event in events))
        print(f"{options.sources} sources for a day, {name}: {names}, at {moments} moments")
        print(f"  the first: {[(event.name, round(seconds(event.start_ns))) for event in events[:5]]}")


def main():
    parts = {part.__name__: part for part in (recordings, losses, oscillations, restarts, day)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--sources", type=int, default=100, help="for `day`")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.data / "streams" / "wide-area", options)


if __name__ == "__main__":
    main()
