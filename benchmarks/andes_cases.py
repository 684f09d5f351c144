"""Labelled events from ANDES, a transient-stability simulator that shares nothing with ours.

    python -m benchmarks.andes_cases ieee39|wecc FOLDER [--cases 8] [--small-oscillations 8]

Writes `andes_NETWORK.parquet`, with eight PMUs' frames, and `andes_NETWORK.truth.csv`. A case is 55 s long
with its event at 20 s, and cases lie ten minutes apart. It needs ANDES (GPL-3.0-or-later, used as a tool) and
nothing of gridcls, so it can run in an environment of its own.
"""

import argparse
from functools import partial
from pathlib import Path

import andes
import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet
from scipy.interpolate import interp1d

NETWORKS = {"ieee39": "ieee39/ieee39_full.xlsx", "wecc": "wecc/wecc_full.xlsx"}
ONSET_S, LENGTH_S, SPACING_S = 20, 55, 600
FRAMES_PER_S, PMUS = 30, 8
FIRST_CASE = pd.Timestamp("2024-01-01T00:00:00Z")
# Standard deviations: per unit, degrees, hertz.
NOISE = {"v1_mag": 2e-4, "v1_ang": 0.01, "i1_mag": 1e-3, "i1_ang": 0.02, "freq": 5e-4}


def choose(rng, items):
    return items[rng.integers(len(items))]


# Each of these arms one event in a system that is not yet set up, and returns the device's name.


def trip_generator(system, rng):
    machines = dict(zip(system.GENROU.idx.v, system.GENROU.gen.v, strict=True))
    name = choose(rng, [name for name, unit in machines.items() if unit not in system.Slack.idx.v])
    system.add("Toggle", {"model": "GENROU", "dev": name, "t": ONSET_S})
    return name


def drop_load(system, rng):
    per_unit = dict(zip(system.PQ.idx.v, system.PQ.p0.v, strict=True))
    name = choose(rng, [name for name, power in per_unit.items() if power > 1.5])
    system.add("Toggle", {"model": "PQ", "dev": name, "t": ONSET_S})
    return name


def trip_line(system, rng):
    """One in a mesh: ANDES cannot solve a part that is cut off."""
    ends = dict(zip(system.Line.idx.v, zip(system.Line.bus1.v, system.Line.bus2.v, strict=True), strict=True))
    while True:
        name, joined = choose(rng, list(ends)), DisjointSet(system.Bus.idx.v)
        for other in ends.keys() - {name}:
            joined.merge(*ends[other])
        if joined.connected(*ends[name]):
            system.add("Toggle", {"model": "Line", "dev": name, "t": ONSET_S})
            return name


def fault_bus(system, rng):
    bus = choose(rng, [bus for bus in system.Bus.idx.v if bus not in system.GENROU.bus.v])
    cleared_s = ONSET_S + rng.uniform(3.5, 6) / 60
    system.add("Fault", {"bus": bus, "tf": ONSET_S, "tc": cleared_s, "xf": rng.uniform(0.01, 0.05)})
    return bus


def force_oscillation(least, most, system, rng):
    """A governor's valve cycles by a share of its unit's output, between `least` and `most`."""
    units = [(model, row) for model in system.TurbineGov.models.values() for row in range(model.n)]
    model, row = choose(rng, units)
    hertz, share = round(rng.uniform(0.25, 1.4), 2), np.exp(rng.uniform(np.log(least), np.log(most)))

    def cycle(time_s, _system):
        model.paux0.v[row] = share * model.tm0.v[row] * np.sin(2 * np.pi * hertz * max(0, time_s - ONSET_S))

    system.TDS.callpert = cycle
    return f"{model.idx.v[row]} {hertz:.2f} Hz"


EVENTS = [
    ("generator_trip", trip_generator),
    ("load_loss", drop_load),
    ("line_trip", trip_line),
    ("bus_fault", fault_bus),
    ("forced_oscillation", partial(force_oscillation, 0.1, 0.3)),
]
SMALL_OSCILLATION = ("forced_oscillation", partial(force_oscillation, 0.02, 0.1))


def solve(network, arm, rng):
    """The solved system, or None where it does not converge, and the disturbed device."""
    system = andes.load(andes.get_case(NETWORKS[network]), setup=False, no_output=True, default_config=True)
    # The cases come with events of their own.
    system.Toggle.u.v, system.Fault.u.v = [0] * system.Toggle.n, [0] * system.Fault.n
    device = arm(system, rng)
    system.setup()
    system.PFlow.run()
    config = system.TDS.config
    config.tf, config.tstep, config.no_tqdm, config.criteria = LENGTH_S, 1 / FRAMES_PER_S, 1, 0
    system.TDS.run()
    # Its own verdict is no guide: it reports failure when rounding leaves a last step of no length.
    return (system if system.dae.t > LENGTH_S - 0.25 / FRAMES_PER_S else None), device


def measure(system, opened, rng):
    """For each of the lines with a PMU, its name and its frames. `opened` is a line that tripped."""
    # Between the solver's steps, so that no frame lies on a switching.
    time_s = (np.arange(LENGTH_S * FRAMES_PER_S) + 0.5) / FRAMES_PER_S
    solved = interp1d(system.dae.ts.t, system.dae.ts.y, axis=0)(time_s)
    angles = solved[:, system.Bus.a.a]
    voltages = solved[:, system.Bus.v.a] * np.exp(1j * angles)
    lines = system.Line.as_df().query("tap == 1")
    for line in lines.iloc[np.linspace(0, len(lines) - 1, PMUS).astype(int)].itertuples():
        near, far = system.Bus.idx2uid([line.bus1, line.bus2])
        voltage = voltages[:, near]
        current = (voltage - voltages[:, far]) / complex(line.r, line.x) + voltage * 0.5j * line.b
        current[(time_s > ONSET_S) & (line.idx == opened)] = 0
        # As in a PMU, frequency is the angle's change over a few frames.
        turned = pd.Series(angles[:, near]).diff(3).fillna(0)
        frames = pd.DataFrame(
            {
                "v1_mag": np.abs(voltage),
                "v1_ang": np.degrees(np.angle(voltage)),
                "i1_mag": np.abs(current),
                "i1_ang": np.degrees(np.angle(current)),
                "freq": 60 + turned / (2 * np.pi) * FRAMES_PER_S / 3,
            }
        )
        frames += rng.normal(0, [NOISE[channel] for channel in frames], frames.shape)
        yield line.idx, frames.assign(i1_mag=frames.i1_mag.abs())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("network", choices=NETWORKS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", type=int, default=8, help="of each class")
    parser.add_argument("--small-oscillations", type=int, default=8)
    parser.add_argument("--only", choices=dict(EVENTS), help="this class")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    andes.config_logger(stream_level=40, file=False)
    args.folder.mkdir(parents=True, exist_ok=True)

    since_ns = np.rint(np.arange(LENGTH_S * FRAMES_PER_S) * 1e6 / FRAMES_PER_S) * 1000
    tables, truth = [], []
    for number, (label, arm) in enumerate(
        EVENTS * args.cases + [SMALL_OSCILLATION] * args.small_oscillations
    ):
        if args.only not in (None, label):
            continue
        rng = np.random.default_rng([args.seed, number])
        system, device = solve(args.network, arm, rng)
        print(number, label, device, "does not converge" if system is None else "", flush=True)
        if system is None:
            continue
        zero = FIRST_CASE + pd.Timedelta(seconds=number * SPACING_S)
        end_s = LENGTH_S if label == "forced_oscillation" else ONSET_S + 3
        span = [zero + pd.Timedelta(seconds=seconds) for seconds in (ONSET_S, end_s)]
        for line, frames in measure(system, device if label == "line_trip" else None, rng):
            source = f"{args.network}-{line}"
            frames.insert(0, "time", zero + pd.to_timedelta(since_ns))
            frames.insert(0, "source", source)
            tables.append(frames)
            truth.append((source, *span, label, device))
        # After every case, so that a long run can be stopped.
        stem = args.folder / f"andes_{args.network}"
        pd.concat(tables).sort_values("time", kind="stable").to_parquet(f"{stem}.parquet", index=False)
        columns = ["source", "start", "end", "label", "device"]
        pd.DataFrame(truth, columns=columns).to_csv(f"{stem}.truth.csv", index=False)


if __name__ == "__main__":
    main()
