"""Fault phases and transients on real records, against their publishers' labels.

python -m benchmarks.faults ../shared/data
"""

import argparse
import csv
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from gridcls.config.load import validate
from gridcls.signals.samples import SECOND, Block
from tests.grids import EPOCH_NS, PHASES, run


def events_of(values, rate_hz, nominal_hz, channels):
    signal = {"sample_rate_hz": rate_hz, "nominal_frequency_hz": nominal_hz, "channels": channels}
    settings = validate({"signal": {"kind": "waveform", "triggered": True, **signal}})
    time_ns = EPOCH_NS + np.rint(np.arange(len(values)) * SECOND / rate_hz).astype(np.int64)
    return run(settings, Block("record", time_ns, values.astype(np.float32))).events


def generator(folder, half):
    """The labels give the type of each fault, and not its letters."""
    table = pq.read_table(folder / f"{half}.parquet")
    spans = csv.DictReader((folder / f"{half}-labels.csv").read_text().splitlines())
    labels = [span["label"] for span in sorted(spans, key=lambda span: span["start"])]
    records = np.stack([table[name].to_numpy() for name in PHASES], 1).reshape(len(labels), -1, 6)
    counts = Counter()
    for label, record in zip(labels, records, strict=True):
        named = [event.measures.get("fault_phases") for event in events_of(record, 960, 60, PHASES)]
        phases = next(filter(None, named), "")
        counts[label, "L" * len(phases.strip("G")) + "G" * ("G" in phases) or "none"] += 1
    print(f"generator, {half}: label, the type found, records")
    for (label, found), count in sorted(counts.items()):
        print(f"  {label:4} {found:5} {count:4}")


def incipient(path):
    data, counts = np.load(path), Counter()
    signal = float(data["sample_rate_hz"]), float(data["nominal_frequency_hz"]), data["channels"].tolist()
    for label, record in zip(data["class_names"][data["y"]].tolist(), data["X"], strict=True):
        events = events_of(record, *signal)
        counts[label, "records"] += 1
        counts[label, "with an event"] += bool(events)
        counts[label, "with a transient"] += any("transient" in event.conditions for event in events)
        counts[label, "with no other condition"] += {name for e in events for name in e.conditions} == {
            "transient"
        }
    print("field records of distribution faults:")
    for (label, what), count in sorted(counts.items()):
        print(f"  {label:4} {what:24} {count:4}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    for half in ("learn", "test"):
        generator(data / "streams" / "generator", half)
    incipient(data / "windows" / "incipient.npz")


if __name__ == "__main__":
    main()
