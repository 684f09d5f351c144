from gridcls.labeling.labels import give, withdraw
from gridcls.labeling.review import queue
from gridcls.store import captures, events, labels, retention, review
from tests.labeling.stocked import add_event, add_events, open_store, recorded

MEGABYTE = 2**20


def with_capture(store, stored):
    return [event for event in stored if captures.load(store, event.id)]


def test_under_the_cap_nothing_goes_and_model_files_count(tmp_path):
    with open_store(tmp_path) as store:
        stored = add_events(store, ["fault_lg"] * 5)
        before = retention.used_bytes(store)
        (store.path / "models").mkdir()
        (store.path / "models" / "v1.safetensors").write_bytes(bytes(1000))
        retention.enforce(store)
        assert (retention.used_bytes(store), with_capture(store, stored)) == (before + 1000, stored)


def test_the_oldest_unlabelled_captures_go_first_and_the_file_shrinks(tmp_path):
    with open_store(tmp_path, store__max_megabytes=2) as store:
        stored = add_events(store, ["fault_lg"] * 200)
        give(store, stored[0], "LG", "set")
        assert retention.used_bytes(store) > 4 * MEGABYTE
        retention.enforce(store)
        assert 1.5 * MEGABYTE < retention.used_bytes(store) <= 2 * MEGABYTE
        labelled, *rest = with_capture(store, stored)
        assert labelled == stored[0] and rest == stored[-len(rest) :]
        assert review.waiting_count(store) == len(rest)
        assert all(events.get(store, event.id) for event in stored)


def test_then_old_events_and_incidents_go_but_the_newest_can_still_be_reviewed(tmp_path):
    with open_store(tmp_path, store__max_megabytes=0.6) as store:
        stored = add_events(store, ["fault_lg"] * 400, trace={"origin": "x" * 1500})
        retention.enforce(store)
        left = list(events.select(store, events.Filter()))
        assert retention.used_bytes(store) <= 0.6 * MEGABYTE
        assert 20 < len(left) < 400 and left == stored[-len(left) :]
        assert store.value("SELECT count(*) FROM incidents") == len(left)
        assert queue.Queue(store).next()


def test_labels_their_captures_and_open_events_outlast_any_cap(tmp_path, caplog):
    with open_store(tmp_path, store__max_megabytes=0.01) as store:
        named, unsure, withdrawn, *_ = add_events(store, ["fault_lg"] * 30)
        for event, word in (named, "LG"), (unsure, "unsure"), (withdrawn, "LL"):
            give(store, event, word, "set")
        withdraw(store, withdrawn, "set")
        kept = [named, unsure, withdrawn, add_event(store, 50, state="open")]
        retention.enforce(store)
        assert [event.id for event in events.select(store, events.Filter())] == [event.id for event in kept]
        assert with_capture(store, kept) == kept and len(labels.every(store)) == 4
        assert (captures.load(store, named.id).values == recorded("fault_lg", 0)).all()
        assert "max_megabytes" in caplog.text


def test_one_call_does_bounded_work_and_the_next_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(retention, "MAX_BATCHES", 2)
    monkeypatch.setattr(retention, "BATCH_ROWS", 10)
    with open_store(tmp_path, store__max_megabytes=0.5) as store:
        stored = add_events(store, ["fault_lg"] * 80)
        for left in (60, 40):
            retention.enforce(store)
            assert len(with_capture(store, stored)) == left
