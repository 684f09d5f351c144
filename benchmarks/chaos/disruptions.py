"""Two workers, a hub and a broker, of which one or two are killed or stopped after each batch of input."""

import random
import time
from collections import Counter
from contextlib import suppress

from benchmarks.chaos import install
from benchmarks.chaos.comparison import Outcome, Reference, differences
from benchmarks.chaos.fleet import MixedFleet
from gridcls.signals.samples import SECOND
from gridcls.signals.simulator.fleet import START_NS
from tests.sites import Site

# With their relative frequencies. The broker takes as long to come back as several daemons do.
DISRUPTIONS = {
    "kill a worker": 16,
    "kill both workers": 4,
    "stop a worker": 8,
    "kill the hub": 8,
    "restart the broker": 1,
    "kill the broker": 1,
}
SECONDS_BETWEEN = 13.7  # of signal, so that disruptions fall at every point of an event
# Further ahead of the daemons, disruptions would all fall on the same few seconds of the log.
_MOST_BATCHES_AHEAD = 4
_PATIENCE_S = 300


def run(broker, folder, models, disruptions, seed, learning=False, tell=lambda _: None):
    """`models` are the site's, by kind of signal. `tell` is given lines of progress."""
    rng = random.Random(seed)
    plan = [
        *DISRUPTIONS,
        *rng.choices([*DISRUPTIONS], DISRUPTIONS.values(), k=disruptions - len(DISRUPTIONS)),
    ]
    rng.shuffle(plan)
    teaching = {"enabled": learning, "prototype_interval_s": 5, "niceness": 0}
    with Site(folder, broker, learning=teaching, kafka={"session_timeout_ms": 1500}) as site:
        assert site.settings.model.base
        for kind, model in models.items():
            install(site.settings, model, kind)
        # A killed broker checks each partition's last segment before it serves again.
        broker.create_topic(site.settings.kafka.topic, 4, {"segment.bytes": str(2**24)})
        fleet, reference = MixedFleet(site.settings, seed), Reference(site.settings, models)
        daemons, interrupted = Daemons(site, rng), set()
        for number, disruption in enumerate(plan, 1):
            daemons.wait_until_stored(fleet.now_ns - round(_MOST_BATCHES_AHEAD * SECONDS_BETWEEN * SECOND))
            messages, read = fleet.messages(SECONDS_BETWEEN), daemons.messages_read()
            site.send_keyed(messages)
            # Mostly the blow falls once work is under way, between or within checkpoints.
            if rng.random() < 0.8:
                site.wait_for(lambda read=read: daemons.messages_read() != read, "a read", _PATIENCE_S)
            time.sleep(rng.uniform(0, 1) ** 2)
            interrupted.update(daemons.open_events())
            daemons.disrupt(disruption)
            reference.read(messages)
            if number % 25 == 0:
                tell(f"{number} disruptions, {site.value('SELECT count(*) FROM events')} events")
        site.send_keyed(messages := fleet.messages(SECONDS_BETWEEN))
        reference.read(messages)
        expected, kinds = reference.finish()

        daemons.wait_until_stored(fleet.now_ns - 3 * SECOND)
        with suppress(TimeoutError):
            site.wait_for(lambda: not any(differences(expected, site.events(), learning)), "the events", 90)
        site.wait_for(lambda: site.value("SELECT count(*) FROM outbox") == 0, "the outbox")
        return Outcome.of(site, Counter(plan), expected, kinds, interrupted, learning)


class Daemons:
    def __init__(self, site, rng):
        self._site, self._rng = site, rng
        self._hub, self._workers = site.start("hub"), [site.start("worker"), site.start("worker")]

    def disrupt(self, disruption):
        site, workers, kill = self._site, self._workers, "kill" in disruption
        if "worker" in disruption:
            for index in range(2) if "both" in disruption else [self._rng.randrange(2)]:
                workers[index].kill() if kill else workers[index].stop()
                workers[index] = site.start("worker")
        elif "hub" in disruption:
            self._hub.kill()
            self._hub = site.start("hub")
        else:
            site.broker.kill() if kill else site.broker.stop()
            site.broker.start()

    def messages_read(self):
        return [worker.metric("gridcls_messages_total") or 0 for worker in self._workers]

    def open_events(self):
        return (self._site.value("SELECT group_concat(id) FROM events WHERE state = 'open'") or "").split(",")

    def wait_until_stored(self, time_ns):
        """Until the hub has heard that every source that never pauses has been read so far."""
        sql = """SELECT min(last_ns) FROM (SELECT max(last_ns) AS last_ns FROM sources
                 WHERE source NOT LIKE 'recorder%' AND source != '' GROUP BY source)"""
        site = self._site
        site.wait_for(
            lambda: (site.value(sql) or START_NS) >= time_ns, "the daemons to catch up", _PATIENCE_S
        )
