"""The daemon's speed on Apache Kafka, beside a peer and the limits. All data is simulated.

python -m benchmarks.throughput                 # everything
python -m benchmarks.throughput sample block    # some parts
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

import numpy as np  # noqa: E402

from benchmarks.chaos import install  # noqa: E402
from benchmarks.throughput import hub, latency, workload  # noqa: E402
from tests.models import simulated_model  # noqa: E402
from tests.sites import Site  # noqa: E402
from tools.broker import Broker  # noqa: E402

SECONDS = workload.WARM_UP_S + 30


class Bench:
    def __init__(self, broker, folder, options):
        self.broker, self.folder, self.options, self.model = broker, folder, options, simulated_model()

    def site(self):
        kafka = {"checkpoint_interval_s": 30, "session_timeout_ms": 15_000}
        site = Site(self.folder / uuid.uuid4().hex, self.broker, kafka=kafka, metrics={"port": 0})
        self.broker.create_topic(site.settings.kafka.topic, workload.PARTITIONS)
        install(site.settings, self.model)
        return site

    def race(self, form, sources, seconds, names):
        """Each contender's median run, with the PMUs that one core would keep up with. Names may repeat."""
        site, rate, runs = self.site(), workload.MESSAGES_A_SECOND[form], {name: [] for name in names}
        workload.fill(site.settings, form, sources, seconds)
        for name in names:
            counts = (sources * rate * workload.WARM_UP_S, sources * rate * seconds)
            command = [
                sys.executable,
                "-m",
                "benchmarks.throughput.contenders",
                name,
                site.folder / "gridcls.toml",
                form,
            ]
            done = subprocess.run([*command, *map(str, counts)], stdout=subprocess.PIPE, check=True)
            result = json.loads(done.stdout)
            runs[name].append(result)
            result["pmus"] = 1 / (result.get("cpu_s_a_window") or result["cpu_s_a_message"] * rate)
            # The peer closes a window only when a later message comes, so it may lack each source's last.
            if result.get("windows", np.inf) < sources * (seconds - 4):
                raise SystemExit(f"{name} classified only {result['windows']} windows")
        return {name: sorted(own, key=lambda run: run["pmus"])[len(own) // 2] for name, own in runs.items()}

    def forms(self, form):
        peers = [] if form == "arrow" or self.options.no_peer else ["quix"]
        # In turn, so that a slow spell of the machine falls on all alike. The peer takes minutes, so once.
        names = ["gridcls", "poll_only", "model_alone"] * self.options.repeats + peers
        results = self.race(form, self.options.sources, SECONDS, names)
        ours = results["gridcls"]["pmus"]
        print(f"\n{form} messages, {self.options.sources:,} sources: PMUs a core, and gridcls as a multiple")
        for name, result in results.items():
            print(f"  {name:12}{result['pmus']:10,.0f}{ours / result['pmus']:8.2f}")

    def scaling(self):
        few = self.options.sources // 2
        pmus = [
            self.race("block", sources, SECONDS, ["gridcls"])["gridcls"]["pmus"]
            for sources in (few, 10 * few)
        ]
        print(f"\n{10 * few:,} sources cost {10 * pmus[0] / pmus[1]:.1f} times the CPU of {few:,}")
        print(f"  PMUs a core: {pmus[0]:,.0f} and {pmus[1]:,.0f}")

    def memory(self):
        readings = np.array(self.race("block", 400, 1000, ["gridcls"])["gridcls"]["memory"])
        early, late = (
            readings[readings[:, 0] <= messages, 1].max() / 2**20 for messages in (40_000, 400_000)
        )
        print(
            f"\nPeak memory: {early:.0f} MiB after 40,000 messages, "
            f"{late:.0f} after 400,000: {late / early - 1:+.1%}"
        )

    def hub(self):
        print(
            f"\nThe hub stores {hub.events_a_second(self.site().settings, self.model):,.0f} events a second"
        )
        for sources in (1000, 10_000):
            opening_s, closing_s = hub.incident_s(self.site().settings, self.model, sources)
            print(f"  {sources:,} in one incident: {opening_s:.1f} s to open, {closing_s:.1f} s to close")
        for sources in (1000, 10_000, 100_000):
            share = hub.health_share(self.site().settings, self.model, sources)
            print(f"  {sources:,} quiet sources take {share:.1%} of its time")

    def latency(self):
        print("\nLatency at half capacity")
        for form, *scene in latency.SCENES:
            # Measured anew for each, since a shared machine's speed wanders.
            capacity = self.race(form, self.options.sources, SECONDS, ["gridcls"] * self.options.repeats)
            with self.site() as site:
                latency.report(site, self.model, round(capacity["gridcls"]["pmus"] / 2), form, *scene)


def main():
    parts = ["sample", "block", "arrow", "scaling", "memory", "latency", "hub"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(parts)}")
    parser.add_argument("--sources", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    if strange := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(strange)}")
    sys.stdout.reconfigure(line_buffering=True)
    with Broker(quick=False) as broker, tempfile.TemporaryDirectory() as folder:
        bench = Bench(broker, Path(folder), options)
        for part in options.parts or parts:
            bench.forms(part) if part in workload.MESSAGES_A_SECOND else getattr(bench, part)()


if __name__ == "__main__":
    main()
