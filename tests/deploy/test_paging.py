"""Emergencies that are easy to miss reach the pager, and nothing else does."""

import pytest

from tests.deploy import night


@pytest.fixture(scope="module")
def told(broker, program, tmp_path_factory):
    return night.told(night.play(broker, program, tmp_path_factory.mktemp("night"), real_time=False))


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
