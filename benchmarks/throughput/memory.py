"""The resident memory of `gridcls run`, in both roles, through a day of a small fleet's signal."""

import os
from pathlib import Path

from benchmarks.throughput import workload
from gridcls.signals.simulator.fleet import classes, default_signal

SOURCES = 10
_HOUR_S = 3600
_SETTLED_HOURS = 2
_SLOW = "'frequency_drop', 'frequency_rise', 'oscillation', 'undervoltage', 'overvoltage'"


def report(site, hours):
    """Each hour comes as one backlog, so that the client's buffers are alike at every reading."""
    every_class = dict.fromkeys(classes(default_signal(), long=True), 1)
    fleet = workload.fleet(SOURCES, interval_s=_HOUR_S / SOURCES, weights=every_class)
    feed, sender = workload.Native(fleet, site.settings, "block"), workload.producer(site.broker.address)
    daemon, messages, sent, readings = site.start(), list(feed.messages(_HOUR_S)), 0, []

    def caught_up():
        return daemon.metric("gridcls_messages_total") == sent

    for hour in range(1, hours + 1):
        sent += workload.publish(sender, site.settings.kafka.topic, messages)
        messages = list(feed.messages(_HOUR_S * (hour < hours)))  # while the daemon reads
        site.wait_for(caught_up, f"hour {hour} to be read", 600)
        readings.append(_resident_mib(daemon.process.pid))
    daemon.stop()

    events = site.value("SELECT count(*) FROM events")
    slow = site.value(f"SELECT count(*) FROM events WHERE rule_class IN ({_SLOW})")
    if not 0 < slow < events:
        raise SystemExit(f"Of {events} events, {slow} are slow: the run must have both time scales.")
    settled = min(_SETTLED_HOURS, hours - 1)
    early, late = readings[settled - 1], readings[-1]
    print(f"\nMemory: {SOURCES} PMUs in JSON blocks for {hours} h, with {events:,} events, {slow:,} slow")
    print(
        f"  resident {early:.0f} MiB after {settled} h, {late:.0f} MiB at the end: "
        f"{late - early:+.0f} MiB, {late / early - 1:+.1%}"
    )
    print("  MiB after each hour:", *(f"{reading:.0f}" for reading in readings))


def _resident_mib(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
