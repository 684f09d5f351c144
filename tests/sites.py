"""A folder with a config, used through the real command as a user would."""

import json
import os
import signal
import sqlite3
import subprocess
import tempfile
import tomllib
import urllib.request
import uuid
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from gridcls.config.load import load
from gridcls.signals.simulator.fleet import default_signal
from gridcls.store import events
from gridcls.store.database import Store
from gridcls.stream.kafka.publish import publish
from tests.launch import launch
from tools.process import free_ports, wait_for


def toml(sections):
    def table(name, values):
        plain = "".join(
            f"{key} = {json.dumps(value)}\n" for key, value in values.items() if not isinstance(value, dict)
        )
        nested = (
            table(f"{name}.{json.dumps(key)}", value)
            for key, value in values.items()
            if isinstance(value, dict)
        )
        return f"[{name}]\n{plain}{''.join(nested)}"

    return "".join(table(name, values) for name, values in sections.items())


class Site:
    """With a broker, it has topics and a group of its own. Use it in a `with`, which ends its daemons."""

    def __init__(self, folder, broker=None, **sections):
        self.folder, self.broker, self.daemons = folder, broker, []
        folder.mkdir(parents=True, exist_ok=True)
        name = uuid.uuid4().hex[:8]
        self._sections = {"signal": asdict(default_signal())}
        if broker:
            self._sections["kafka"] = {
                "bootstrap_servers": broker.address,
                "topic": f"in-{name}",
                "events_topic": f"out-{name}",
                "group": f"group-{name}",
                "checkpoint_interval_s": 1,
                "session_timeout_ms": 3000,
            }
        self.configure(**sections)

    def __enter__(self):
        return self

    def __exit__(self, kind, error, _):
        for daemon in self.daemons:
            daemon.kill()
            if error:
                error.add_note(f"--- {daemon.role}\n{daemon.log[-3000:]}")

    def configure(self, **sections):
        for name, values in sections.items():
            self._sections[name] = self._sections.get(name, {}) | values
        (self.folder / "gridcls.toml").write_text(toml(self._sections))
        self.settings = load(self.folder / "gridcls.toml")

    def adopt(self, config):
        """Takes what `gridcls init` has drafted."""
        self._sections.pop("signal")
        self.configure(
            **{name: values for name, values in tomllib.loads(config.read_text()).items() if name != "kafka"}
        )

    def __call__(self, *arguments, ok=True, env=None):
        with tempfile.TemporaryDirectory() as scratch:
            stdout, stderr = Path(scratch, "out"), Path(scratch, "err")
            process = launch(arguments, self.folder, env or {}, stdout, stderr)
            process.join(300)
            process.kill()
            done = subprocess.CompletedProcess(
                arguments, process.exitcode, stdout.read_text(), stderr.read_text()
            )
        assert "Traceback" not in done.stderr, done.stderr
        assert (done.returncode == 0) == ok, done.stdout + done.stderr
        return done

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def start(self, role="all", env=None):
        self.daemons.append(Daemon(self, role, env or {}))
        return self.daemons[-1]

    def publish(self, blocks, form="arrow", partitions=2):
        return publish(blocks, self.settings, form, partitions)

    def send(self, *values, key=None, partition=None):
        with closing(KafkaProducer(bootstrap_servers=self.broker.address)) as producer:
            for value in values:
                producer.send(self.settings.kafka.topic, value, key, partition=partition).get(30)

    def send_keyed(self, pairs):
        with closing(KafkaProducer(bootstrap_servers=self.broker.address)) as producer:
            for future in [producer.send(self.settings.kafka.topic, value, key) for key, value in pairs]:
                future.get(30)

    def events(self):
        with Store(self.settings) as store:
            return [event.to_json() for event in events.select(store, events.Filter())]

    def closed_events(self):
        return [event for event in self.events() if event["state"] != "open"]

    def value(self, sql):
        with closing(sqlite3.connect(self.settings.store.path / "gridcls.sqlite", timeout=30)) as database:
            return database.execute(sql).fetchone()[0]

    def published(self, topic=None):
        """All that is on the events topic, or on another."""
        with closing(KafkaConsumer(bootstrap_servers=self.broker.address)) as consumer:
            topic, found = topic or self.settings.kafka.events_topic, []
            for place in [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]:
                consumer.assign([place])
                consumer.seek(place, 0)
                end = consumer.end_offsets([place])[place]
                while consumer.position(place) < end:
                    found += [json.loads(record.value) for record in consumer.poll(1000).get(place, [])]
            return found

    def wait_for(self, check, what, timeout_s=120):
        def check_daemons_too():
            assert all(daemon.ended or daemon.process.is_alive() for daemon in self.daemons), "a daemon died"
            return check()

        return wait_for(check_daemons_too, what, timeout_s)


class Daemon:
    def __init__(self, site, role, env):
        self.role, self.ended = role, False
        (self.port,) = free_ports(1)
        self._log = site.folder / f"daemon-{len(site.daemons)}.log"
        env = {"GRIDCLS_METRICS__PORT": str(self.port)} | env
        self.process = launch(["run", "--role", role], site.folder, env, self._log, self._log)

    @property
    def log(self):
        return self._log.read_text()

    def metric(self, name, **labels):
        """The sum of the matching series; None before the daemon serves any."""
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}/metrics", timeout=10) as answer:
                lines = answer.read().decode().split("\n")
        except OSError:
            return None
        # Waits ask ten times a second, and parsing all of it would take much of a core.
        families = text_string_to_metric_families("\n".join(line for line in lines if line.startswith(name)))
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return (
            sum(sample.value for sample in samples if labels.items() <= sample.labels.items())
            if samples
            else None
        )

    @contextmanager
    def trainer_paused(self):
        """Makes a fine-tune last as long as the block does."""
        children = [
            int(pid)
            for pid in Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split()
        ]
        assert children
        for pid in children:
            os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            for pid in children:
                os.kill(pid, signal.SIGCONT)

    def stop(self):
        """Returns its exit status."""
        self.ended = True
        self.process.terminate()
        self.process.join(90)
        return self.process.exitcode

    def kill(self):
        self.ended = True
        self.process.kill()
        self.process.join()


def comparable(objects):
    """Events without what rightly depends on when and in what order they arrived."""
    return [
        {key: value for key, value in event.items() if key not in ("incident", "backlog", "confidence")}
        for event in objects
    ]
