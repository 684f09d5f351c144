"""The daemon's speed on Apache Kafka, beside the release, a peer and the limits. All data is simulated.

python -m benchmarks.throughput                 # everything
python -m benchmarks.throughput sample block    # some parts

The tables give the sources that a core keeps up with, the CPU µs and the windows that the site model scores
for each second of a source, and the events found. Each is a median, with the range in brackets.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

from benchmarks.throughput import checkouts  # noqa: E402
from benchmarks.throughput.parts import Parts  # noqa: E402
from tools.broker import Broker  # noqa: E402

PARTS = ["block", "sample", "arrow", "c37118", "waveform", "scaling", "memory", "hub", "incident", "latency"]


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="parts:\n" + "\n".join(f"  {part:10}{getattr(Parts, part).__doc__}" for part in PARTS),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART")
    add("--sources", type=int, default=1000, help="PMUs in a race (%(default)s)")
    add("--repeats", type=int, default=3, help="timed stretches in a race (%(default)s)")
    add("--seconds", type=int, default=300, help="of each scene of latency (%(default)s)")
    add("--scenes", type=int, default=4, help="of latency, the first so many (%(default)s)")
    add("--hours", type=int, default=24, help="of signal for memory (%(default)s)")
    add("--against", default=checkouts.RELEASE, metavar="COMMIT", help="to compare with (%(default)s)")
    add("--alone", action="store_true", help="compare with no commit")
    add("--no-peer", action="store_true", help="leave out Quix Streams, which runs if it is installed")
    options = parser.parse_args()
    if strange := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(strange)}")
    if min(options.sources, options.repeats, options.seconds, options.scenes) < 1 or options.hours < 2:
        parser.error("--hours must be at least 2, and the other numbers at least 1")
    options.parts = options.parts or PARTS
    return options


def main():
    options = parse()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as folder:
        compared = not options.alone and {"block", "sample"} & set(options.parts)
        release = checkouts.extract(options.against, Path(folder, "release")) if compared else None
        with Broker(quick=False) as broker:
            parts = Parts(broker, Path(folder), options, release)
            for part in options.parts:
                started = time.monotonic()
                getattr(parts, part)()
                print(f"  ({part} took {time.monotonic() - started:.0f} s)")


if __name__ == "__main__":
    main()
