"""Kills workers, the hub and the broker while a simulated mixed fleet streams, and compares what was stored.

    python -m benchmarks.chaos --disruptions 500
    python -m benchmarks.chaos --disruptions 60 --learning

The reference is the same messages through the decoder and the engine, undisturbed and without Kafka.
"""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.chaos.disruptions import run
from tests.models import simulated_model, simulated_waveform_model
from tools.broker import Broker


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--disruptions", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--learning", action="store_true", help="let prototype updates make new versions")
    options = parser.parse_args()
    # One thread, as `gridcls` gives itself. Here the libraries are loaded before it can say so.
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    threadpool_limits(1)

    models = {"phasor": simulated_model(), "waveform": simulated_waveform_model()}
    folder = Path(tempfile.mkdtemp(prefix="chaos-"))
    print(f"The store and the logs are in {folder}, and stay there if the run fails.", flush=True)
    with Broker() as broker:
        began = time.monotonic()
        outcome = run(broker, folder, models, options.disruptions, options.seed, options.learning, print)
    print(outcome)
    print(f"{(time.monotonic() - began) / options.disruptions:.1f} s for each disruption")
    if failures := outcome.failures():
        raise SystemExit(f"FAILED: {'; '.join(failures)}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
