"""Devices of every sort on one topic, through `init` and the daemon on real Kafka."""

import json
from dataclasses import replace

import numpy as np
import pytest

from gridcls.readers.messages.decoder import Decoder
from gridcls.signals.samples import SECOND
from gridcls.stream.kafka.client import ensure_topics
from tests.grids import EPOCH_NS, Recording, run, with_sag
from tests.readers.samples import messages
from tests.sites import Site, comparable

SECONDS = 60
PMUS = {"p25": (25, 50), "p30": (30, 60), "p50": (50, 50), "p60": (60, 60), "p120": (120, 60)}
ONSETS = {name: 8 + 5 * at for at, name in enumerate([*PMUS, "positive", "double/line2"])}


def as_messages(name, block, fields, samples_each):
    """With the time at which each is sent."""
    for first in range(0, len(block.time_ns), samples_each):
        rows = block.rows(slice(first, first + samples_each))
        columns = rows.values.T.astype(float).round(4).tolist()
        cells = dict(zip(fields, columns if samples_each > 1 else [one for (one,) in columns], strict=True))
        rate = {"sample_rate_hz": block.rate_hz} if block.rate_hz else {}
        yield rows.time_ns[-1], name, {"source": name, "time": int(rows.time_ns[0])} | rate | cells


def fleet():
    sent = []
    for name, (rate, nominal) in PMUS.items():
        pmu = with_sag(SECONDS, ONSETS[name], ONSETS[name] + 0.4, rate=rate, nominal=nominal)
        block = replace(pmu.block(), rate_hz=None if rate < 60 else rate)
        sent += as_messages(name, block, pmu.channels, 1 if rate == 25 else rate)
    block = with_sag(SECONDS, ONSETS["positive"], ONSETS["positive"] + 0.4).block()
    block = replace(block, values=block.values[:, [0, 1, 12]])
    sent += as_messages("positive", block, ["v1_mag", "v1_ang", "freq"], 30)

    first, second = Recording(SECONDS), Recording(SECONDS, seed=1)
    second.current[second.at(ONSETS["double/line2"], SECONDS)] = 2
    block = replace(first.block(), values=np.hstack([first.block().values, second.block().values[:, 6:12]]))
    sent += as_messages(
        "double", block, [*first.channels, *(f"line2_{role}" for role in first.channels[6:12])], 30
    )

    for start_s in (12, 30, 47):
        record = with_sag(0.5, 0.2, 0.3, kind="waveform", rate=4000, nominal=50)
        block = replace(record.block(), rate_hz=4000)
        block.time_ns += start_s * SECOND
        sent += as_messages("recorder", block, record.channels, 1000)
    return [
        (name.encode(), json.dumps(value).encode()) for _, name, value in sorted(sent, key=lambda one: one[0])
    ]


def test_every_fault_is_found_at_its_own_source_whatever_the_restarts(broker, tmp_path):
    sent = fleet()
    with Site(tmp_path / "site", broker) as site, Site(tmp_path / "draft", broker) as sample:

        def send(to, keyed):
            ensure_topics(to.settings.kafka, {to.settings.kafka.topic: {"num_partitions": 2}})
            to.send_keyed(keyed)

        send(sample, sent)
        draft = tmp_path / "drafted.toml"
        sample(
            "init", "--bootstrap", broker.address, "--topic", sample.settings.kafka.topic, "--config", draft
        )
        site.adopt(draft)

        # Stopped while the rates are being learned, and killed in the middle of an event.
        cuts = [0, 20, len(sent) * 31 // 100, len(sent)]
        for number in range(3):
            send(site, sent[cuts[number] : cuts[number + 1]])
            daemon = site.start()
            site.wait_for(lambda: daemon.metric("gridcls_messages_total"), "messages")  # noqa: B023
            if number < 2:
                daemon.kill() if number else daemon.stop()

        decoder = Decoder(site.settings)
        whole = decoder.decode(messages([value for _, value in sent]), "").blocks + decoder.pending()
        expected = run(site.settings, *whole)
        site.wait_for(lambda: len(site.closed_events()) >= len(expected.events), "the events")
        assert comparable(site.events()) == comparable(expected.objects)
        assert daemon.stop() == 0
        sources = site.json("status")["sources"]

    found = [(event.source, (event.start_ns - EPOCH_NS) / SECOND) for event in expected.events]
    faults = [*ONSETS.items(), *(("recorder", start_s + 0.2) for start_s in (12, 30, 47))]
    assert sorted(found) == [(name, pytest.approx(onset, abs=0.05)) for name, onset in sorted(faults)]
    assert not expected.problems and len(sources) == 9
    assert not any(source["problems"] or source["state"].startswith("no ") for source in sources)
