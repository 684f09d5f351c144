"""Kills workers, the hub and the broker while a simulated fleet streams, and compares what was stored.

    python -m benchmarks.chaos --disruptions 200
    python -m benchmarks.chaos --disruptions 60 --learning

The reference is the same samples through the engine, undisturbed and without Kafka.
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gridcls.model.saved import to_bytes
from gridcls.signals.simulator.fleet import Fleet
from gridcls.store import activations, versions
from gridcls.store.database import Store
from gridcls.stream.detect.engine import Engine
from gridcls.stream.replay import reports
from tests.models import simulated_model
from tests.sites import Site, comparable
from tools.broker import Broker

DISRUPTIONS = (
    "kill a worker",
    "kill both workers",
    "stop a worker",
    "kill the hub",
    "restart the broker",
    "kill the broker",
)
WEIGHTS = (8, 2, 4, 4, 1, 1)
SECONDS_BETWEEN = 37.3  # of signal, so that disruptions fall at every point of an event


@dataclass
class Outcome:
    disruptions: Counter
    expected: int
    lost: int
    doubled: int
    changed: int
    unpublished: int
    versions: int


def install(settings, model):
    with Store(settings) as store:
        classes = [str(name) for name in model.classifier.classes_]
        activations.promote(
            store, versions.add(store, versions.Draft(to_bytes(model.classifier), classes, "first"))
        )


def undisturbed(settings, blocks, model=None):
    findings = [
        finding
        for report in reports(Engine(settings, model and {settings.signal.kind: model}), blocks)
        for finding in report.findings
    ]
    ended = {finding.event.id: finding.event for finding in findings if finding.event.state != "open"}
    events = sorted(ended.values(), key=lambda event: (event.start_ns, event.id))
    return [event.to_json() for event in events]


def run(broker, folder, model, disruptions, seed, learning=False):
    rng = random.Random(seed)
    plan = [*DISRUPTIONS, *rng.choices(DISRUPTIONS, WEIGHTS, k=disruptions - len(DISRUPTIONS))]
    rng.shuffle(plan)
    fleet, sent = Fleet(sources=8, seed=seed, interval_s=30, independent=True), []
    teaching = {"enabled": learning, "prototype_interval_s": 5, "niceness": 0}
    with Site(folder, broker, learning=teaching, kafka={"session_timeout_ms": 2000}) as site:

        def stream(duration_s):
            blocks = list(fleet.blocks(duration_s))
            site.publish(blocks, rng.choice(["arrow", "block"]), partitions=4)
            sent.extend(blocks)

        install(site.settings, model)
        stream(0)
        hub, workers = site.start("hub"), [site.start("worker"), site.start("worker")]
        for disruption in plan:
            read = [worker.metric("gridcls_messages_total") or 0 for worker in workers]
            stream(SECONDS_BETWEEN)
            # Mostly the blow falls once work is under way, between or within checkpoints.
            if rng.random() < 0.8:
                site.wait_for(
                    lambda read=read: read != [w.metric("gridcls_messages_total") or 0 for w in workers],
                    "a worker to read",
                )
            time.sleep(rng.uniform(0, 1))
            if "worker" in disruption:
                for index in range(2) if "both" in disruption else [rng.randrange(2)]:
                    workers[index].stop() if "stop" in disruption else workers[index].kill()
                    workers[index] = site.start("worker")
            elif "hub" in disruption:
                hub.kill()
                hub = site.start("hub")
            else:
                broker.kill() if "kill" in disruption else broker.stop()
                broker.start()
        stream(SECONDS_BETWEEN)

        expected = undisturbed(site.settings, sent, model)
        compared = found_without_the_model if learning else comparable
        with suppress(TimeoutError):
            site.wait_for(lambda: compared(site.events()) == compared(expected), "the last events", 120)
        site.wait_for(lambda: site.value("SELECT count(*) FROM outbox") == 0, "the outbox")
        return compare(Counter(plan), expected, site, learning)


def found_without_the_model(events):
    """With learning on, names depend on when each version arrived; the rules' and detector's spans do not."""
    keys = ("id", "source", "start", "end", "state", "rule_class")
    return [
        {key: event[key] for key in keys} for event in events if event["rule_class"] or "changed" in event
    ]


def compare(disruptions, expected, site, learning):
    stored = site.events()
    compared = found_without_the_model if learning else comparable
    want, have = ({event["id"]: event for event in compared(events)} for events in (expected, stored))
    confidence = {event["id"]: event["confidence"] for event in expected}
    changed = {key for key in want.keys() & have.keys() if want[key] != have[key]}
    if not learning:
        changed |= {
            e["id"] for e in stored if abs(e["confidence"] - confidence.get(e["id"], e["confidence"])) > 1e-3
        }
    overlapping = site.value(
        """SELECT count(*) FROM events AS one JOIN events AS other USING (source)
           WHERE one.seq < other.seq AND one.start_ns < other.end_ns AND other.start_ns < one.end_ns
           AND one.trace || other.trace NOT LIKE '%overlaps%'"""
    )
    published = {(event["id"], event["end"], event["class"]) for event in site.published()}
    return Outcome(
        disruptions,
        expected=len(want),
        lost=len(want.keys() - have.keys()),
        doubled=len(have.keys() - want.keys()) + overlapping,
        changed=len(changed),
        unpublished=sum((event["id"], event["end"], event["class"]) not in published for event in stored),
        versions=len({event["model"] for event in stored}),
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--disruptions", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--learning", action="store_true", help="let prototype updates make new versions")
    options = parser.parse_args()
    with Broker() as broker, tempfile.TemporaryDirectory() as folder:
        outcome = run(
            broker, Path(folder), simulated_model(), options.disruptions, options.seed, options.learning
        )
    print(outcome)
    raise SystemExit(bool(outcome.lost or outcome.doubled or outcome.changed or outcome.unpublished))


if __name__ == "__main__":
    main()
