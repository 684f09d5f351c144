import pytest

from gridcls.errors import UserError
from gridcls.store import versions
from tests.cli.learning_commands import objects, run
from tests.labeling.learning.trained import CLASSES, move_prototypes, new_site, trained_site


def test_with_no_model_each_command_says_so(tmp_path):
    site = new_site(tmp_path)
    assert "gridcls train" in " ".join(run(site, "model list").split())
    assert objects(site, "model list") == []
    for command in ("model show", "model show v9", "model promote v9", "model rollback"):
        with pytest.raises(UserError):
            run(site, command)


def test_show_gives_recall_with_counts_and_intervals_and_the_confusion(tmp_path):
    site = trained_site(tmp_path)
    [report], text = objects(site, "model show"), run(site, "model show")
    for name in CLASSES:
        row = report["recall"][name]
        assert row["incidents"] == sum(report["confusion"][name].values()) == 5
        assert row["interval"][0] <= row["recall"] <= row["interval"][1]
        assert any(name in line and f"{row['right']:g} of 5" in line for line in text.splitlines())
    assert any("normal" in line and "not measured" in line for line in text.splitlines())


def test_rollback_and_promote_change_the_active_version(tmp_path):
    site = trained_site(tmp_path)
    move_prototypes(site)
    assert "prototype of fault_lg moved" in run(site, "model show")
    run(site, "model rollback")
    assert [(row["status"], row["active"]) for row in objects(site, "model list")] == [
        ("promoted", True),
        ("rejected", False),
    ]
    with pytest.raises(UserError):
        run(site, "model rollback v2")
    run(site, "model promote v2")
    assert "active" in run(site, "model list").splitlines()[-1]


def test_a_refused_version_needs_force(tmp_path):
    site = trained_site(tmp_path)
    draft = versions.Draft(versions.weights(site.store, "v1"), [*CLASSES], "fine_tune", "v1", "refused")
    versions.add(site.store, draft)
    with pytest.raises(UserError):
        run(site, "model promote v2")
    assert versions.active_id(site.store) == "v1"
    run(site, "model promote v2 --force")
    assert versions.active_id(site.store) == "v2"
