"""The hub's part of the daemon, on a real broker."""

import time
from contextlib import ExitStack

from gridcls.records import Delivery
from gridcls.stream.active_model import ActiveModels
from gridcls.stream.detect.engine import Engine
from gridcls.stream.hub.service import HubService
from tests.grids import Recording, with_sag
from tests.sites import Site


def test_an_incident_and_its_growth_reach_the_metrics_without_a_tick(broker, tmp_path):
    site = Site(tmp_path, broker, signal={"channels": Recording(1).channels}, model={"base": False})
    with ExitStack() as closing:
        hub = HubService(site.settings, ActiveModels(site.settings), closing)
        hub.connect(False, closing)
        hub.tick(time.time())
        for count, source in enumerate(["elm", "oak"], 1):
            assert not hub.show_news(time.time())
            findings = Engine(site.settings).feed([with_sag(20, 10, 11, 0.3, source=source).block()]).findings
            hub.deliver([Delivery("run", "in/0", findings)])
            site.wait_for(lambda: hub.show_news(time.time()), "the news")
            assert [incident.sources for incident in hub.stats.active_incidents] == [count]
            assert hub.stats.events == {"sag": count}
