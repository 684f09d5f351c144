"""The review screen, driven by key presses."""

import asyncio
import contextlib

import numpy as np
import pytest
from textual.events import Key

from gridcls import ExTPACLClassifier
from gridcls.labeling.labels import give
from gridcls.labeling.screen.app import ReviewApp
from gridcls.model.saved import to_bytes
from gridcls.records import Capture, Guess
from gridcls.signals.signal import Signal
from gridcls.store import activations, captures, labels, review, versions
from gridcls.store.database import Store
from tests.kinds import add_relay_events
from tests.labeling.stocked import SIGNAL, add_event, add_events, open_store, said

GUESSED = {
    "name": "LG",
    "decided_by": "model",
    "model": "v1",
    "guess": Guess({"LG": 0.7, "LL": 0.3}, 0.4, {}),
}


@pytest.fixture
def store(tmp_path):
    with open_store(tmp_path, review__classes=["LG", "LL"]) as opened:
        yield opened


class Operator:
    def __init__(self, pilot):
        self.app, self.press, self.pilot = pilot.app, pilot.press, pilot

    @property
    def sees(self):
        return "\n".join(self.app.page.render_line(row).text for row in range(self.app.size.height))

    @property
    def item(self):
        return self.app.session.item.subject.id


@contextlib.asynccontextmanager
async def session_at(store, size=(80, 24), who="day shift"):
    """On a connection of its own, so that `store` sees only what is committed."""
    with Store(store.settings) as own:
        async with ReviewApp(own, who).run_test(size=size) as pilot:
            await pilot.pause()
            yield Operator(pilot)


@pytest.mark.parametrize("size", [(80, 24), (160, 50)])
async def test_the_page_shows_all_that_a_decision_needs(store, size):
    give(store, add_event(store, 9, source="pmu-09"), "LL", "set")
    for source in ("pmu-01", "pmu-02"):
        add_event(store, 0, source=source, **GUESSED)
    async with session_at(store, size) as operator:
        page = operator.sees
    wanted = ["voltage", "current", "frequency, Hz", "━", "down to 0.62 pu", "LG 70%, LL 30%", "LL at pmu-09"]
    wanted += ["pmu-01", "pmu-02", "1 normal", "2 LG", "3 LL", "1 waiting", "? help", "q quit"]
    assert [part for part in wanted if part not in page] == []
    assert {len(line) for line in page.split("\n")} == {size[0]}


async def test_each_key_commits_its_answer_and_moves_on(store):
    add_events(store, ["fault_lg"] * 5, **GUESSED)
    async with session_at(store) as operator:
        for key, meaning in {"3": "LL", "1": "normal", "enter": "LG", "x": "unsure", "b": "bad_data"}.items():
            item = operator.item
            assert item not in said(store) and item in operator.sees
            await operator.press(key)
            assert said(store)[item] == meaning
        assert "Nothing to review" in operator.sees
        await operator.press("2", "enter", "s", "n", "t", "i", "tab", "z", "c")
    assert [(label.who, label.how) for label in labels.every(store)] == [("day shift", "screen")] * 5


async def test_undo_steps_back_through_answers_and_skips(store):
    add_events(store, ["fault_lg"] * 3)
    async with session_at(store) as operator:
        first = operator.item
        await operator.press("2")
        second = operator.item
        await operator.press("s")
        assert operator.item not in (first, second)
        await operator.press("u")
        assert operator.item == second
        await operator.press("u")
        assert (operator.item, said(store)) == (first, {})
        await operator.press("u")
        assert "Nothing to undo" in operator.sees
    assert [label.verdict for label in labels.history(store, first)] == ["class", "withdrawn"]


async def test_a_new_class_gets_a_key_and_a_note_goes_with_its_answer(store):
    add_events(store, ["fault_lg"] * 3)
    async with session_at(store) as operator:
        await operator.press("n", "q", "escape", "n", *"-1", "enter")
        assert "That is no class" in operator.sees and not said(store)
        await operator.press("t", *"s 2", "enter", "n", *"arc", "enter")
        assert "4 arc" in operator.sees
        await operator.press("4")
    assert [(label.name, label.note) for label in labels.every(store)] == [("arc", "s 2"), ("arc", "")]


async def test_keys_that_arrive_in_one_burst_keep_their_order(store):
    seen = [add_event(store, 0, source=source) for source in "ab"]
    add_event(store, 5)
    async with session_at(store) as operator:
        while operator.app.session.item.incident_size < 2:
            await operator.press("s")
        for key in [*"inbixx", "backspace", "backspace", *"rd", "enter"]:
            operator.app.post_message(Key(key, key if len(key) == 1 else None))
        await operator.pilot.pause()
    assert said(store) == {event.id: "bird" for event in seen}


async def test_a_damaged_model_is_reported_and_labelling_goes_on(store):
    event = add_event(store, 0)
    versions.add(store, versions.Draft(b"weights", ["LG"], "first"))
    store.execute("INSERT INTO activations VALUES (1, 'v1', 'promote', '', 0, '')")
    (store.path / "models" / "v1.safetensors").write_bytes(b"flipped")
    async with session_at(store) as operator:
        operator.app.poll()
        await asyncio.to_thread(operator.app.rescorer.child.process.wait)
        for _ in range(2):
            operator.app.poll()
        assert "v1 is damaged" in operator.sees and operator.app.rescorer.child is None
        await operator.press("2")
    assert said(store) == {event.id: "LG"}


async def test_an_answer_goes_to_the_source_shown_or_to_the_whole_incident(store):
    seen = [add_event(store, 0, source=source) for source in "abc"]
    async with session_at(store) as operator:
        first = operator.item
        await operator.press("tab")
        second = operator.item
        await operator.press("2")
        assert said(store) == {second: "LG"} and second != first
        await operator.press("u", "i", "3")
        assert said(store) == {event.id: "LL" for event in seen}
        await operator.press("u")
        assert said(store) == {}


async def test_a_blind_item_gives_nothing_of_the_guess_away(tmp_path):
    with open_store(tmp_path, review__random_share=1) as store:
        for source in "ab":
            add_event(store, 0, source=source, **GUESSED)
        async with session_at(store, (160, 50)) as operator:
            for key in ("enter", "tab"):
                await operator.press(key)
                assert "hidden" in operator.sees and "LG" not in operator.sees
            assert not said(store)
            await operator.press("1")
            assert "right on 0 of 1 blind" in operator.sees


async def test_two_operators_get_different_items_and_undo_only_their_own(store):
    add_events(store, ["fault_lg"] * 4)
    async with session_at(store) as one, session_at(store, who="night shift") as other:
        first = one.app.session.item.subject
        for _ in range(2):
            assert one.item != other.item
            await one.press("2")
            await other.press("3")
        assert sorted(said(store).values()) == ["LG", "LG", "LL", "LL"]
        give(store, first, "LL", "set", "night shift")
        await one.press("u", "u")
        assert said(store)[first.id] == "LL" and "their label stands" in one.sees
    assert store.value("SELECT count(*) FROM claims") == 0


async def test_zoom_other_plots_help_and_quit(store):
    add_event(store, 0)
    async with session_at(store) as operator:
        assert "4 s" in operator.sees
        await operator.press("z", "z")
        assert "4 s" not in operator.sees and "500 ms" in operator.sees
        await operator.press("c")
        assert "voltage angle" in operator.sees
        await operator.press("question_mark")
        assert "accept the guess" in str(operator.app.screen.query_one("Static").render())
        await operator.press("2", "escape", "q")
        assert operator.app.return_code == 0
    assert not said(store)


async def test_nothing_is_answered_unseen_in_a_terminal_that_is_too_small(store):
    add_event(store, 0)
    async with session_at(store, (40, 10)) as operator:
        await operator.press("2")
        assert "too small" in operator.sees and not said(store)
        await operator.pilot.resize_terminal(60, 18)
        await operator.press("2")
    assert list(said(store).values()) == ["LG"]


async def test_names_stay_text(store):
    give(store, add_event(store, 5), "[b]x[/]", "set")
    add_event(store, 0, source="[red]a\x1b[2J\nb")
    async with session_at(store) as operator:
        assert r"[red]a\x1b[2J\nb" in operator.sees and "4 [b]x[/]" in operator.sees


async def test_a_store_that_cannot_be_written_keeps_the_item_on_the_page(store):
    event = add_event(store, 0)
    async with session_at(store) as operator:
        operator.app.session.store.execute("PRAGMA busy_timeout = 0")
        with store.transaction():
            await operator.press("2")
        assert "locked" in operator.sees and operator.item == event.id
        await operator.press("2")
    assert said(store) == {event.id: "LG"}


async def test_an_empty_screen_follows_new_events_and_drift(store):
    async with session_at(store) as operator:
        event = add_event(store, 0)
        store.set_fact("drift", {"since_at": 0})
        operator.app.poll()
        assert event.id in operator.sees and "drifted" in operator.sees


async def test_a_new_model_gives_its_guess_and_nearest_examples_to_what_waits(store):
    truths = ["fault_lg", "generation_loss"] * 4
    for event, truth in zip(add_events(store, truths), truths, strict=True):
        give(store, event, truth, "set")
    add_events(store, ["generation_loss"] * 2, first_minute=12)
    known = labels.examples(store)
    classifier = ExTPACLClassifier(SIGNAL, random_state=0).fit(
        np.stack([one.window for one in known]), truths
    )
    draft = versions.Draft(
        to_bytes(classifier), truths[:2], "first", examples=[one.label.item for one in known]
    )
    activations.promote(store, versions.add(store, draft))

    async with session_at(store, (120, 30)) as operator:
        operator.app.poll()
        assert await asyncio.to_thread(operator.app.rescorer.child.process.wait) == 0
        operator.app.poll()
        assert "enter sag" in operator.sees  # what enter means never changes under the operator's finger
        await operator.press("s")
        assert "enter generation_loss" in operator.sees and "nearest generation_loss at" in operator.sees
        assert "by features" not in operator.sees
    assert review.unscored(store, "v1") == []


async def test_each_kind_is_plotted_in_its_own_form_beside_examples_of_its_own(store):
    give(store, add_event(store, 9, source="pmu-09"), "LL", "set")
    give(store, add_relay_events(store, [8], source="relay-08")[0], "LG", "set")
    add_event(store, 0)
    add_relay_events(store, [1], depth=0.2)
    async with session_at(store, (160, 60)) as operator:
        assert "frequency, Hz" in operator.sees and "LL at pmu-09" in operator.sees
        await operator.press("2")
        for words in ("voltage, RMS", "contacts  trip", "600 ms", "LG at relay-08"):
            assert words in operator.sees
        assert "pmu-09" not in operator.sees


@pytest.mark.parametrize(("rule_class", "accepted"), [("underfrequency", "underfrequency"), (None, "normal")])
async def test_enter_never_says_normal_where_a_rule_picked_up(store, rule_class, accepted):
    guess = Guess({"normal": 0.9, "LG": 0.1}, 0.4, {})
    found = {"name": rule_class or "unknown", "decided_by": "rule" if rule_class else "detector"}
    event = add_event(store, 0, rule_class=rule_class, model="v1", guess=guess, **found)
    async with session_at(store) as operator:
        assert f"enter {accepted}" in operator.sees
        await operator.press("enter")
    assert said(store) == {event.id: accepted}


async def test_it_opens_on_the_worst_source_and_a_slow_event_on_its_minute_of_frequency(store):
    trend = Signal("phasor", 12, 60, ["va_mag", "ia_mag", "freq"])
    fields = {"name": "frequency_drop", "rule_class": "frequency_drop"}
    for source, change_hz in {"a": -0.03, "b": -0.04, "worst": -0.09, "c": -0.02, "d": -0.05}.items():
        event = add_event(store, 0, source=source, measures={"change_hz": change_hz}, **fields)
        values = np.float32([[1, 1, 60 + change_hz * (at > 300)] for at in range(1200)])
        capture = Capture(event.start_ns - 25 * 10**9, values, trend)
        captures.save(store, event.id, captures.window(store, event.id), capture)
    async with session_at(store) as operator:
        title, first_plot = operator.sees.splitlines()[1:3]
        assert title.startswith(" worst ") and "same incident" not in title
        assert "frequency, Hz" in first_plot and "60 s" in operator.sees and "-0.030 Hz" in operator.sees
