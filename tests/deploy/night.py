"""A night of emergencies that are easy to miss, from Kafka through the shipped rules to a webhook.

The daemon comes back from an outage `PAST_S` into the recordings. Each case has its own area.
"""

import threading
import time
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace

import numpy as np
from kafka import KafkaProducer

from gridcls.readers.messages.encoder import encode
from gridcls.signals.samples import SECOND, Block
from gridcls.store import mutes
from gridcls.store.database import Store
from tests.deploy.monitoring import alertmanager, fetch, prometheus, webhook
from tests.grids import EPOCH_NS, Recording, rows
from tests.launch import launch
from tests.sites import Site
from tools.process import LOOPBACK, free_ports

PAST_S, DOWN_FROM_S = 400, 30
# By area: what each of its pages says first.
PAGES = {
    "dip": ["underfrequency at dip"],
    "deepening": ["sag at deepening"],
    "spreading": ["sag at spreading", "interruption at spreading-"],
    "slow-stamp": ["interruption at slow-stamp"],
    "no-stamp": ["interruption at no-stamp"],
    "neighbour": ["interruption at neighbour"],
    "recorder": ["interruption at recorder"],
    "dead": ["interruption at dead"],
    "overrun": ["interruption at overrun"],  # once its mute has ended; "planned" stays muted
}
SLOW_S = {"slow-stamp": 360, "recorder": 3600}


def recordings(length_s, settle_s):
    """`settle_s` is how long a first page may take."""
    names = [
        *PAGES,
        "ended",
        "planned",
        *(f"{kind}-{n}" for kind in ("spreading", "quiet") for n in range(3)),
    ]
    grid = {name: Recording(length_s, source=name, seed=seed) for seed, name in enumerate(names)}
    at, now = grid["dip"].at, PAST_S
    grid["dip"].frequency[at(now + 5, now + 35)] = 58.2
    grid["dip"].voltage[at(now + 5, now + 5.1)] = 0.85
    grid["deepening"].voltage[at(now - 8, length_s)] = 0.85
    grid["deepening"].voltage[at(now + 10, length_s)] = 0.25
    spreads_s = now + settle_s
    grid["spreading"].voltage[at(spreads_s - 240, spreads_s - 239.7), 0] = 0.3
    for start_s in range(spreads_s - 220, spreads_s, 20):
        grid["spreading"].voltage[at(start_s, start_s + 0.2), 1] = 0.85
    dead = {f"spreading-{n}": (spreads_s, length_s) for n in range(3)}
    dead |= dict.fromkeys(["slow-stamp", "no-stamp", "neighbour", "recorder"], (now + 12, now + 14))
    dead |= {"dead": (DOWN_FROM_S + 10, length_s), "ended": (DOWN_FROM_S + 10, DOWN_FROM_S + 15)}
    dead |= {"overrun": (DOWN_FROM_S + 10, length_s), "planned": (now + 5, length_s)}
    for name, span in dead.items():
        grid[name].voltage[at(*span)], grid[name].current[at(*span)] = 0, 0

    blocks = {name: recording.block() for name, recording in grid.items()}
    blocks["recorder"] = rows(blocks["recorder"], at(now + 8, now + 16))
    for number in range(3):
        blocks[f"quiet-{number}"] = with_glitches(blocks[f"quiet-{number}"], np.random.default_rng(number))
    return blocks


def with_glitches(block, rng):
    values, keep = block.values, np.ones(len(block.time_ns), bool)
    for turn, row in enumerate(range(300, len(values) - 100, 150)):
        row += int(rng.integers(30))
        match turn % 9:
            case 0:
                values[row, 2] = 0
            case 1:
                values[row, :13] = 0
            case 2:
                values[row : row + 3, 0] = -9999
            case 3:
                values[row, 0:6:2] *= 2.6
            case 4:
                values[row : row + 2, 12] = 55
            case 5:
                values[row : row + 5, [0, 13]] = 100, 0x8000
            case 6:
                keep[row : row + 3] = False
            case 7:
                values[row : row + 4] = np.nan
            case 8:
                values[row, :12] = 0
    return rows(block, keep)


def play(broker, program, folder, real_time):
    """Returns the `alerts` that were sent, when the short mute ended, and the `pages` that their links open.

    In `real_time`, no wait is shortened. Otherwise the data of the outage is sent at once.
    """
    settle_s, after_s = (90, 180) if real_time else (25, 20)
    length_s = PAST_S + settle_s + after_s
    blocks = recordings(length_s, settle_s)
    areas = {name: {"area": name.rstrip("-012"), "triggered": name == "recorder"} for name in blocks}
    signal = {"channels": Recording(1).channels}
    port, web_port = free_ports(2)
    web = {"url": f"http://{LOOPBACK}:{web_port}", "port": web_port}
    with ExitStack() as running:
        site = running.enter_context(Site(folder, broker, signal=signal, sources=areas, web=web))
        broker.create_topic(site.settings.kafka.topic, 1)
        producer = running.enter_context(closing(KafkaProducer(bootstrap_servers=broker.address)))
        webhook_port, received = running.enter_context(webhook())
        alerts_port = running.enter_context(alertmanager(program, folder, webhook_port, real_time))
        running.enter_context(prometheus(program, folder, port, alerts_port, real_time))

        def start():
            daemon = site.start(env={"GRIDCLS_METRICS__PORT": str(port)})
            daemon.port = port
            site.wait_for(lambda: daemon.metric("gridcls_partitions"), "the daemon")
            return daemon

        def send(seconds):
            for second in seconds:
                until_s = min(second + seconds.step, seconds.stop)
                time.sleep(max(0.0, start_s + until_s - time.time()))
                span_ns = [second * SECOND, until_s * SECOND]
                for name, block in blocks.items():
                    piece = rows(block, slice(*np.searchsorted(block.time_ns - EPOCH_NS, span_ns)))
                    if name == "recorder":  # the whole record, once it has ended
                        piece = block if second == PAST_S + 16 else rows(block, slice(0))
                    if len(piece.time_ns):
                        shift_ns = (start_s - SLOW_S.get(name, 0)) * SECOND - EPOCH_NS
                        piece = Block(name, piece.time_ns + shift_ns, piece.values)
                        stamp = -1 if name == "no-stamp" else int(piece.time_ns[-1]) // 10**6
                        for value in encode(piece, site.settings, "arrow"):
                            producer.send(site.settings.kafka.topic, value, name.encode(), timestamp_ms=stamp)
            producer.flush()

        site("mute", "planned", "--for", "8h")
        server = launch(["web"], folder, {}, folder / "web.log", folder / "web.log")
        running.callback(server.join)
        running.callback(server.kill)
        began_s = time.time()
        daemon = start()
        # A machine on which that took long needs as long again to be back before the emergencies.
        back_s = PAST_S - 10 - min(40, round(3 * (time.time() - began_s)))
        start_s = int(time.time()) - (0 if real_time else back_s)
        muted_until_s = start_s + PAST_S + settle_s - 5
        with Store(site.settings) as store:
            mutes.add(store, [mutes.Mute("overrun", True, 0, muted_until_s * SECOND, "", "")], 0)
        send(range(DOWN_FROM_S))
        site.wait_for(lambda: daemon.metric("gridcls_worker_sources") == len(blocks) - 1, "the sources")
        daemon.stop()
        send(range(DOWN_FROM_S, back_s, 1 if real_time else 10))
        sender = threading.Thread(target=send, args=[range(back_s, length_s)])
        sender.start()
        running.callback(sender.join)
        start()
        sender.join()
        # It is the last to come, and a slow machine may need a little longer than the recordings last.
        with suppress(TimeoutError):
            site.wait_for(lambda: any(path == "/tickets" for path, _ in received), "the ticket", 40)
        alerts = [
            alert | {"path": path}
            for path, notification in received
            for alert in notification["alerts"]
            if alert["status"] == "firing"
        ]
        links = {link for alert in alerts for name, link in alert["annotations"].items() if "_url" in name}
        pages = {link: fetch(web_port, link.removeprefix(web["url"]).partition("#")[0]) for link in links}
        return SimpleNamespace(alerts=alerts, muted_until_s=muted_until_s, pages=pages, events=site.events())


def told(alerts):
    """The pages by area, and the names of all other alerts with where they went."""
    pages, others = {}, []
    for path, labels, summary in ((a["path"], a["labels"], a["annotations"]["summary"]) for a in alerts):
        if (path, labels["alertname"]) == ("/pager", "GridIncident"):
            pages.setdefault(labels["area"], []).append(summary)
        else:
            others.append((path, labels["alertname"]))
    return pages, others
