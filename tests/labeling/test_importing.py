import numpy as np
import pytest

from gridcls.errors import UserError
from gridcls.labeling.importing import import_spans
from gridcls.labeling.labels import give
from gridcls.signals.samples import SECOND, Span
from gridcls.store import labels
from tests.kinds import add_relay_events
from tests.labeling.stocked import add_event, add_events, open_store, recorded, said

MINUTE = 60 * SECOND


@pytest.fixture
def store(tmp_path):
    with open_store(tmp_path) as opened:
        yield opened


def row(event, label, off_s=0.0, source=None):
    at = event.start_ns + round(off_s * SECOND)
    return Span(event.source if source is None else source, at, at, label)


def test_an_outage_log_needs_its_tolerance_and_says_how_far_off_it_is(store):
    event = add_event(store, 0)
    log = [row(event, "tree", off_s=45)]
    assert import_spans(store, log).unmatched == [(log[0], "the nearest event starts 45 s earlier")]
    assert import_spans(store, log, MINUTE).added == 1
    assert said(store) == {event.id: "tree"}


@pytest.mark.parametrize("order", [1, -1])
def test_the_nearest_row_gets_an_event_and_no_event_gets_two(store, order):
    first, second = add_events(store, ["fault_lg"] * 2)
    log = [row(first, "further", 25), row(first, "nearest", 5), row(first, "left over", -20)]
    outcome = import_spans(store, log[::order], MINUTE)
    assert said(store) == {first.id: "nearest", second.id: "further"}
    assert [span.label for span, _ in outcome.unmatched] == ["left over"]


def test_a_row_keeps_to_its_source_unless_it_names_none(store):
    here, there = add_event(store, 0, source="here"), add_event(store, 5, source="there")
    outcome = import_spans(store, [row(here, "a", source="there"), row(there, "b", source="")])
    assert (said(store), len(outcome.unmatched)) == ({there.id: "b"}, 1)


def test_repeating_changes_nothing_even_after_a_nearer_event_or_a_correction(store):
    first, second = add_event(store, 0), add_event(store, 10)
    log = [row(first, "LG", 40), row(second, "LL")]
    import_spans(store, log, MINUTE)
    add_event(store, 0.7)
    give(store, second, "LLG", "screen")
    before = labels.every(store)
    outcome = import_spans(store, log, MINUTE)
    assert (outcome.added, outcome.unchanged, outcome.corrected) == (0, 1, 1)
    assert labels.every(store) == before


def test_a_corrected_file_corrects_the_label(store):
    event = add_event(store, 0)
    for name in ("LG", "LL", "LG"):
        assert import_spans(store, [row(event, name)]).added == 1
        assert said(store) == {event.id: name}


def test_a_repeated_row_does_not_spill_onto_the_next_event(store):
    first, _ = add_events(store, ["fault_lg"] * 2)
    outcome = import_spans(store, [row(first, "LG"), row(first, "lg"), row(first, "LL")], 2 * MINUTE)
    assert said(store) == {first.id: "LG"}
    assert (outcome.added, outcome.unchanged, len(outcome.unmatched)) == (1, 1, 1)


def test_a_span_that_is_no_event_is_cut_from_the_capture_that_covers_it(store):
    event = add_event(store, 0, seed=3)
    for _ in range(2):
        outcome = import_spans(store, [row(event, "reclose", 3), row(event, "beyond", 20)])
    (example,) = labels.examples(store)
    assert (example.name, outcome.without_event, len(outcome.unmatched)) == ("reclose", 1, 1)
    assert example.label.item != event.id
    np.testing.assert_array_equal(example.window, recorded("fault_lg", 3)[120:240])


def test_one_bad_class_stops_the_whole_import(store):
    first, second = add_events(store, ["fault_lg"] * 2)
    with pytest.raises(UserError, match="unknown"):
        import_spans(store, [row(first, "LG"), row(second, "unknown")])
    assert not said(store)


def test_an_event_whose_capture_is_gone_is_labelled_and_counted(store):
    event = add_event(store, 0)
    store.execute("DELETE FROM captures")
    outcome = import_spans(store, [row(event, "LG")])
    assert (outcome.added, outcome.without_samples) == (1, 1)


def test_each_kind_has_half_of_its_own_window_as_tolerance(store):
    pmu, (near, far) = add_event(store, 0), add_relay_events(store, [1, 2])
    outcome = import_spans(store, [row(pmu, "a", 1.5), row(near, "b", 0.05), row(far, "c", 1.5)])
    assert (said(store), len(outcome.unmatched)) == ({pmu.id: "a", near.id: "b"}, 1)


def test_a_row_inside_a_capture_of_another_rate_is_cut_in_the_models_form(store):
    (event,) = add_relay_events(store, [0])
    assert import_spans(store, [row(event, "normal", 0.4)]).without_event == 1
    (example,) = labels.examples(store.of_kind("waveform"))
    eight_cycles = np.sin(2 * np.pi * np.arange(8 * 64) / 64)
    # The last lies beyond the relay's last sample.
    np.testing.assert_allclose(example.window[:-1, 0], eight_cycles[:-1], atol=0.05)
