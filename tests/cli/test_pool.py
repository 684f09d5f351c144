from gridcls.store import pool
from tests.cli.learning_commands import objects, run
from tests.labeling.learning.trained import fill_pool, new_site, trained_site


def test_the_pool_is_shown_listed_and_purged(tmp_path):
    site = trained_site(tmp_path)
    fill_pool(site)
    counts = pool.counts(site.store)
    [shown] = objects(site, "pool show")
    assert {name: row["windows"] for name, row in shown["classes"].items()} == counts
    listed = objects(site, "pool list --class Fault_LG")
    assert len(listed) == counts["fault_lg"]
    assert listed[0]["id"] in run(site, "pool list")

    run(site, "pool purge --source pmu-01")
    assert {row["source"] for row in objects(site, "pool list")} == {"pmu-02", "pmu-03", "pmu-04"}
    run(site, "pool purge --class NORMAL")
    assert set(pool.counts(site.store)) <= set(counts) - {"normal"}
    run(site, "pool purge")
    assert "empty" in run(site, "pool show")


def test_the_pool_is_frozen_and_unfrozen(tmp_path):
    site = new_site(tmp_path)
    run(site, "pool freeze")
    assert objects(site, "pool show") == [{"frozen": True, "classes": {}}]
    run(site, "pool unfreeze")
    assert not pool.is_frozen(site.store)
