"""One site for the tests of the pages, with HTML wherever text from outside can stand, and its server."""

import re

import pytest

from gridcls.labeling import labels
from gridcls.store import events, incidents
from gridcls.store.database import Store
from gridcls.stream.replay import replay
from tests.grids import Recording, with_sag
from tests.launch import launch
from tests.reports.pages.markup import AREA, CLASS, NOTE, SOURCE, WHO
from tests.sites import Site
from tools.process import wait_for


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A deep dip at three sources, and later a swell and two shallow dips at one each."""
    names = [SOURCE, "elm", "oak"]
    site = Site(
        tmp_path_factory.mktemp("pages"),
        signal={"channels": Recording(1).channels},
        sources={name: {"area": AREA} for name in names},
        display={"time_zone": "America/Chicago"},
        web={"url": "https://grid.example/night/shift", "allowed_hosts": ["Hub.Example"]},
    )
    grid = [with_sag(130, 10, 10.2, pu, source=name) for name, pu in zip(names, (0.4, 0.6, 0.8), strict=True)]
    grid[1].voltage[grid[1].at(45, 46)] = 1.2
    grid[2].voltage[grid[2].at(80, 80.2), 0] = 0.8
    grid[0].voltage[grid[0].at(115, 115.2), 0] = 0.75
    with Store(site.settings) as store:
        replay(store, [recording.block() for recording in grid], "run")
        site.incidents = list(incidents.select(store, events.Filter()))
        for incident in site.incidents[0], site.incidents[3]:
            labels.give(store, incident.ranked[0], CLASS, "set", WHO, NOTE)
    return site


@pytest.fixture(scope="session")
def server(site):
    """The address of `gridcls web`."""
    log = site.folder / "web.log"
    process = launch(["web", "--port", 0], site.folder, {}, log, log)
    try:
        yield wait_for(lambda: re.search(r"http://127\.0\.0\.1:\d+", log.read_text()), "the server", 60)[0]
    finally:
        process.terminate()
        process.join(30)
        process.kill()
    assert "Traceback" not in log.read_text()
