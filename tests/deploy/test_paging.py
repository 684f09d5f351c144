"""Emergencies that are easy to miss reach the pager, and nothing else does."""

import re
from datetime import datetime

import pytest

from tests.deploy import night


@pytest.fixture(scope="module")
def played(broker, program, tmp_path_factory):
    return night.play(broker, program, tmp_path_factory.mktemp("night"), real_time=False)


@pytest.fixture(scope="module")
def told(played):
    return night.told(played.alerts)


@pytest.mark.parametrize("area", night.PAGES)
def test_each_emergency_is_one_page_that_names_it(told, area):
    summaries, expected = told[0].get(area, []), night.PAGES[area]
    assert len(summaries) == len(expected), summaries
    assert all(map(str.startswith, summaries, expected)), summaries


def test_what_ended_in_the_outage_is_one_ticket_and_glitches_are_nothing(told):
    pages, others = told
    assert pages.keys() <= night.PAGES.keys()
    # A slow machine can stretch the pretended outage until its shortened hold has passed.
    assert [other for other in others if other[1] != "MonitorDown"] == [("/tickets", "GridIncidentsMissed")]


def test_a_muted_source_pages_nobody_until_its_mute_ends(played):
    by_area = {alert["labels"].get("area"): alert for alert in played.alerts}
    assert "planned" not in by_area
    assert [event["severity"] for event in played.events if event["source"] == "planned"] == ["critical"]
    assert datetime.fromisoformat(by_area["overrun"]["startsAt"]).timestamp() >= played.muted_until_s - 1


def test_a_page_has_its_measure_and_time_and_its_links_open_the_incident_and_the_runbook(played):
    (alert,) = [alert for alert in played.alerts if alert["labels"].get("area") == "dip"]
    said, incident = alert["annotations"], alert["labels"]["incident"]
    assert re.search(r", 58\.2\d Hz, .*, since 20[-\d]{8}T[:\d]{8}Z ", said["summary"]), said
    assert said["summary"].endswith(said["incident_url"]) and said["incident_url"].endswith(incident)
    assert incident in played.pages[said["incident_url"]] and "58.2" in played.pages[said["incident_url"]]
    assert 'id="gridincident"' in played.pages[said["runbook_url"]]
