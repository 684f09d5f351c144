"""The deployment files, checked by the tools that will read them."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from gridcls.config.load import load
from gridcls.signals.simulator.fleet import default_signal
from gridcls.stream.metrics.worker_metrics import REASONS
from tools import dashboards

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
GROUPS = yaml.safe_load((DEPLOY / "prometheus" / "rules.yml").read_text())["groups"]
RULES = {rule["alert"]: rule for group in GROUPS for rule in group["rules"]}


def run(*command, password="chosen-by-the-user"):
    environment = os.environ | {"GRAFANA_PASSWORD": password}
    return subprocess.run(command, cwd=DEPLOY, env=environment, capture_output=True, text=True)


def passes(*command):
    done = run(*command)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def services(program, *files):
    flags = [f"--file={name}" for name in files]
    return json.loads(passes(program("docker-compose"), *flags, "config", "--format=json").stdout)["services"]


def test_compose_publishes_on_loopback_and_mounts_files_that_exist(program):
    stack = services(program, "compose.yaml")
    assert {port["host_ip"] for service in stack.values() for port in service.get("ports", [])} == {
        "127.0.0.1"
    }
    mounts = [mount for service in stack.values() for mount in service["volumes"] if mount["type"] == "bind"]
    assert mounts
    assert all(Path(mount["source"]).exists() and mount["read_only"] for mount in mounts)


def test_the_pages_cannot_write_to_the_state_and_are_where_alerts_link_to(program):
    web = services(program, "compose.yaml")["web"]
    assert all(mount["read_only"] for mount in web["volumes"])
    (port,), settings = web["ports"], load(DEPLOY / "gridcls.toml").web
    assert (f"http://{port['host_ip']}:{port['published']}", port["target"]) == (settings.url, settings.port)


def test_compose_has_no_default_password(program):
    done = run(program("docker-compose"), "config", password="")
    assert done.returncode
    assert "GRAFANA_PASSWORD" in done.stderr


def test_workers_come_only_together_with_a_hub(program):
    alone, split = (
        services(program, "compose.yaml"),
        services(program, "compose.yaml", "compose.workers.yaml"),
    )
    assert (alone["gridcls"]["command"], alone["worker"]["scale"]) == (["run"], 0)
    assert (split["gridcls"]["command"], split["worker"]["scale"]) == (["run", "--role", "hub"], 2)


@pytest.mark.parametrize("unit", sorted(path.name for path in (DEPLOY / "systemd").iterdir()))
def test_systemd_accepts_the_unit_and_finds_it_confined(program, unit):
    path, analyze = DEPLOY / "systemd" / unit, program("systemd-analyze")
    # A misspelt setting is only a warning, so any line that names the unit counts.
    assert "gridcls" not in passes(analyze, "verify", path).stderr
    passes(analyze, "security", "--offline=true", "--threshold=20", path)


def test_the_settings_describe_the_simulated_fleet():
    assert tuple(load(DEPLOY / "gridcls.toml").signal.channels) == default_signal().channels


def test_prometheus_accepts_its_files_and_the_rules_pass_their_tests(program):
    passes(program("promtool"), "check", "config", "prometheus/prometheus.yml")
    passes(program("promtool"), "test", "rules", "prometheus/rules.test.yml")


def test_every_alert_is_tested_both_firing_and_silent():
    tests = yaml.safe_load((DEPLOY / "prometheus" / "rules.test.yml").read_text())["tests"]
    tested = {
        (check["alertname"], bool(check["exp_alerts"])) for test in tests for check in test["alert_rule_test"]
    }
    assert tested == {(alert, firing) for alert in RULES for firing in (True, False)}


def test_every_alert_has_a_hold_time_a_severity_and_a_runbook_entry_with_a_command():
    sections = re.split(r"^### (\w+)$", (ROOT / "docs" / "runbook.md").read_text(), flags=re.MULTILINE)
    entries = dict(zip(sections[1::2], sections[2::2], strict=True))
    assert entries.keys() == RULES.keys()
    runbook = RULES["MonitorDown"]["annotations"]["runbook_url"].rpartition("#")[0]
    for alert, rule in RULES.items():
        assert "for" in rule
        assert "severity" in rule["labels"] or "severity" in rule["expr"]
        assert rule["annotations"]["runbook_url"].rpartition("#")[::2] == (runbook, alert.lower())
        assert "```sh" in entries[alert]


def test_every_reason_for_bad_data_has_an_alert():
    expressions = " ".join(rule["expr"] for rule in RULES.values())
    watched = {
        reason for found in re.findall(r'reason=~?"(.*?)"', expressions) for reason in found.split("|")
    }
    assert watched == set(REASONS)


@pytest.mark.parametrize(
    ("kind", "severity", "receiver"),
    [
        ("grid", "critical", "grid-pager"),
        ("grid", "warning", "grid-tickets"),
        ("grid", "info", "nobody"),
        ("data", "warning", "tickets"),
        ("monitor", "critical", "pager"),
    ],
)
def test_alertmanager_routes_by_kind_and_severity(program, kind, severity, receiver):
    labels = [f"kind={kind}", f"severity={severity}"]
    done = passes(program("amtool"), "config", "routes", "test", "--config.file=alertmanager.yml", *labels)
    assert done.stdout.strip() == receiver


def test_alertmanager_accepts_its_file_which_names_only_real_alerts(program):
    passes(program("amtool"), "check-config", "alertmanager.yml")
    named = re.findall(r'alertname=~?"(.*?)"', (DEPLOY / "alertmanager.yml").read_text())
    assert {alert for names in named for alert in names.split("|")} < RULES.keys()


def test_the_dashboards_are_what_their_generator_writes():
    committed = {path: path.read_text() for path in dashboards.FOLDER.iterdir()}
    assert committed == dashboards.files(), "run: python -m tools.dashboards"
