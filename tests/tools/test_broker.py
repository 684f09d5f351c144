import signal
import subprocess
import sys
from contextlib import closing

from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from tools.process import free_ports, listening, wait_for


def test_a_secure_broker_takes_every_login_and_keeps_its_data_when_killed(new_broker, program):
    program("openssl")
    with new_broker(secure=True) as broker:
        broker.create_topic("smoke", partitions=2)
        logins = {
            mechanism: {
                "bootstrap_servers": broker.sasl_address,
                "security_protocol": "SASL_SSL",
                "sasl_mechanism": mechanism,
                "sasl_plain_username": broker.username,
                "sasl_plain_password": broker.password,
            }
            for mechanism in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
        }
        logins["mutual TLS"] = {
            "bootstrap_servers": broker.tls_address,
            "security_protocol": "SSL",
            "ssl_certfile": str(broker.cert_file),
            "ssl_keyfile": str(broker.key_file),
        }
        for name, login in logins.items():
            with closing(KafkaProducer(ssl_cafile=str(broker.ca_file), **login)) as producer:
                producer.send("smoke", name.encode(), partition=1).get(60)

        broker.kill()
        broker.start()

        with closing(KafkaConsumer(bootstrap_servers=broker.address, consumer_timeout_ms=60_000)) as consumer:
            consumer.assign([TopicPartition("smoke", 1)])
            consumer.seek_to_beginning()
            assert [next(consumer).value.decode() for _ in logins] == list(logins)


def test_a_server_ends_with_a_parent_that_is_killed(tmp_path, pytestconfig):
    (port,) = free_ports(1)
    script = f"""
import pathlib, sys, time
from tools.process import Server
command = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "{port}"]
server = Server(command, pathlib.Path(sys.argv[1]))
time.sleep(120)
"""
    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path / "log"], cwd=pytestconfig.rootpath
    ) as parent:
        wait_for(lambda: listening(port), "the server to start")
        parent.send_signal(signal.SIGKILL)
    assert wait_for(lambda: not listening(port), "the server to end")
