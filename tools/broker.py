"""One Apache Kafka node on loopback, run from its Maven artifacts. `make kafka` serves it on 9092."""

import argparse
import base64
import fcntl
import hashlib
import json
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Self

from kafka import KafkaAdminClient

from tools.certificates import write_certificates
from tools.process import LOOPBACK, Server, free_ports, listening

_POM = Path(__file__).parent / "kafka" / "pom.xml"
_CACHE = Path(__file__).parent.parent / ".tools"
_JVM_FLAGS = ["-Xms64m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
_SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "500",
    "offsets.topic.num.partitions": "1",
    "offsets.topic.replication.factor": "1",
    "transaction.state.log.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "share.coordinator.state.topic.replication.factor": "1",
    "share.coordinator.state.topic.min.isr": "1",
    "num.network.threads": "2",
    "num.io.threads": "2",
    "log.cleaner.dedupe.buffer.size": str(8 * 2**20),
    "metadata.max.idle.interval.ms": "0",  # or an idle broker writes to its disk twice a second
    # A killed broker may register again only once its old session has run out.
    "broker.heartbeat.interval.ms": "500",
    "broker.session.timeout.ms": "4000",
}


def missing_programs() -> list[str]:
    """What must be installed before a broker can start."""
    needed = ["java"] if _jar_folder().exists() else ["java", "mvn"]
    return [program for program in needed if not shutil.which(program)]


def _jar_folder() -> Path:
    return _CACHE / f"kafka-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:12]}"


def fetch_jars() -> Path:
    """Downloads the broker once. The folder appears only when it is whole."""
    jars = _jar_folder()
    _CACHE.mkdir(exist_ok=True)
    with (_CACHE / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.exists():
            partial = jars.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            _run(
                "mvn", "-B", "-q", "-f", _POM, "dependency:copy-dependencies", f"-DoutputDirectory={partial}"
            )
            partial.rename(jars)
    return jars


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise ChildProcessError(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")


class Broker:
    """`with Broker() as broker:` starts it, and afterwards ends it and removes its data.

    `address` is always plain text. `secure` adds `sasl_address` (TLS, with `username` and `password` by
    PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, or with a `token` by OAUTHBEARER) and `tls_address` (mutual TLS,
    with `cert_file` and `key_file`). Clients of both trust `ca_file`. `settings` overrides server.properties.
    `quick` starts sooner, at the price of Java's optimising compiler: turn it off to measure throughput.
    `joining` makes it the second node of that broker's cluster.
    """

    def __init__(
        self,
        *,
        port: int | None = None,
        secure: bool = False,
        settings: Mapping[str, str] | None = None,
        quick: bool = True,
        joining: "Broker | None" = None,
    ) -> None:
        plain, controller, sasl, tls = free_ports(4)
        self._ports = {"PLAINTEXT": port or plain, "CONTROLLER": controller}
        if secure:
            self._ports |= {"SASL_SSL": sasl, "SSL": tls}
        self._secure, self._settings, self._joining = secure, settings or {}, joining
        self._cluster_id: str = joining._cluster_id if joining else uuid.uuid4().hex[:22]
        self._flags = [*_JVM_FLAGS, *(["-XX:TieredStopAtLevel=1"] if quick else [])]
        self._temporary = tempfile.TemporaryDirectory(prefix="kafka-")
        self._server: Server | None = None

        self.folder = Path(self._temporary.name)
        self.address = f"{LOOPBACK}:{port or plain}"
        self.sasl_address, self.tls_address = f"{LOOPBACK}:{sasl}", f"{LOOPBACK}:{tls}"
        self.username, self.password = "gridcls", secrets.token_hex(12)
        self.ca_file = self.folder / "ca.crt"
        self.cert_file, self.key_file = self.folder / "client.crt", self.folder / "client.key"

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._temporary.cleanup()

    def start(self) -> Self:
        """Returns when clients can connect. After `stop` or `kill` it has the same ports and data."""
        if self._server:
            return self
        java = ["java", *self._flags, f"-Djava.io.tmpdir={self.folder}", "-cp", f"{fetch_jars()}/*"]
        properties, log = self.folder / "server.properties", self.folder / "broker.log"
        if not properties.exists():
            self._format(java, properties)
        log.write_text("")
        self._server = Server([*java, "kafka.Kafka", properties], log)
        try:
            self._server.wait_for(lambda: b"Kafka Server started" in log.read_bytes(), "Kafka to start")
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self) -> None:
        """Shuts down in good order."""
        if self._server:
            self._server.stop()
        self._server = None

    def kill(self) -> None:
        if self._server:
            self._server.kill()
        self._server = None

    def restart(self) -> None:
        self.stop()
        self.start()

    def create_topic(self, name: str, partitions: int = 1, configs: Mapping[str, str] | None = None) -> None:
        topic = {"num_partitions": partitions, "replication_factor": 1, "configs": dict(configs or {})}
        with closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin:
            admin.create_topics({name: topic}, wait_for_metadata=True)

    def token(self, life_s: float) -> str:
        """An unsigned JWT, whose subject and expiry the broker checks. It ends the session at that expiry."""
        claims = {"sub": self.username, "exp": time.time() + life_s, "jti": secrets.token_hex(8)}
        parts = [json.dumps(part).encode() for part in ({"alg": "none"}, claims)]
        return "".join(base64.urlsafe_b64encode(part).decode().rstrip("=") + "." for part in parts)

    def _format(self, java: list[str], properties: Path) -> None:
        listeners = {name: f"{name}://{LOOPBACK}:{port}" for name, port in self._ports.items()}
        settings = _SETTINGS | {
            "log.dirs": str(self.folder / "data"),
            "listeners": ",".join(listeners.values()),
            "advertised.listeners": ",".join(listeners.values()),
            "controller.quorum.voters": f"1@{LOOPBACK}:{self._ports['CONTROLLER']}",
        }
        if self._joining:
            plain = listeners["PLAINTEXT"]
            settings |= {
                "process.roles": "broker",
                "node.id": "2",
                "listeners": plain,
                "advertised.listeners": plain,
                "controller.quorum.voters": f"1@{LOOPBACK}:{self._joining._ports['CONTROLLER']}",
            }
        users = []
        if self._secure:
            settings |= self._security_settings()
            login = f"[name={self.username},password={self.password}]"
            users = [f"--add-scram=SCRAM-SHA-{bits}={login}" for bits in (256, 512)]
        settings.update(self._settings)
        properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        _run(*java, "kafka.tools.StorageTool", "format", "-t", self._cluster_id, "-c", properties, *users)

    def _security_settings(self) -> dict[str, str]:
        write_certificates(self.folder)
        keystore = self.folder / "broker.pem"
        keystore.write_text(
            "".join((self.folder / name).read_text() for name in ("broker.key", "broker.crt"))
        )
        modules = "org.apache.kafka.common.security"
        scram = f"{modules}.scram.ScramLoginModule required;"
        plain = f'{modules}.plain.PlainLoginModule required user_{self.username}="{self.password}";'
        oauth = f'{modules}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="b";'
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": str(keystore),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": str(self.ca_file),
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
            "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": oauth,
            "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": "3600000",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": plain,
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
        }


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Runs Apache Kafka on loopback. Its data goes when it stops."
    )
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    if missing := missing_programs():
        sys.exit(f"Kafka needs Java 17 or later and Maven. Not found: {', '.join(missing)}.")
    if listening(port):
        sys.exit(f"Port {port} is taken. Stop what listens there, or give --port.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("Starting Kafka. The first start downloads it.", flush=True)
    with suppress(KeyboardInterrupt), Broker(port=port, quick=False) as broker:
        print(f"Kafka is ready at {broker.address}. Ctrl-C stops it and removes its data.", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
