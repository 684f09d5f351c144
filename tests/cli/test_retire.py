from gridcls.records import Delivery, Health
from gridcls.signals.samples import SECOND
from gridcls.store import sources
from gridcls.store.database import Store
from tests.sites import Site


def test_sources_are_retired_by_name_or_pattern_and_can_be_watched_again(tmp_path):
    site = Site(tmp_path)
    with Store(site.settings) as store:
        health = [Health(name, 1, 1, 1, 1) for name in ("[42] elm", "test-1", "test-2", "oak")]
        sources.record(store, Delivery("run", "in/0", health=health))
        store.execute("UPDATE sources SET seen_at = seen_at - ? WHERE source != 'oak'", [3600 * SECOND])

    def states():
        return [own["state"] for own in site.json("status")["sources"]]

    assert "no source 'ash'" in site("retire", "test-1", "ash", ok=False).stderr
    assert states() == ["silent", "ok", "silent", "silent"]
    assert site("retire", "[42] elm", "test-*").stdout == "Retired 3 sources.\n"
    site("retire", "--undo", "test-2")
    assert states() == ["retired", "ok", "retired", "silent"]
    assert "watched again" in site("retire", "oak").stderr
