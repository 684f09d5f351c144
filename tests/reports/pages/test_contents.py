"""What the pages hold for incidents of other sorts and sizes."""

import base64
import json
import re
import time

import numpy as np
import pytest
from rich.console import Console

from gridcls.labeling import labels
from gridcls.labeling.review.nearest import nearest_labelled
from gridcls.reports import incident_report
from gridcls.reports.pages import files, period_page, period_plots, plots, wording
from gridcls.reports.pages.period import Period, PeriodFilter
from gridcls.signals.samples import SECOND
from gridcls.store import activations, events, incident_updates, incidents, mutes, versions
from gridcls.store.database import Store
from gridcls.store.incident_index import IncidentIndex
from gridcls.stream.replay import replay
from tests.grids import EPOCH_NS, Recording, with_sag
from tests.incidents.made import at, dip, event, moved, open_hub, take


def figures(page):
    found = re.findall(r'class="plot (\w+)".*\n<script type="application/json">(.*)</script>', page)
    return {name: json.loads(figure) for name, figure in found}


def numbers(trace, axis):
    if axis in trace:
        return np.frombuffer(base64.b64decode(trace[axis]["bdata"]), "<f4")
    return trace["x0"] + trace["dx"] * np.arange(len(numbers(trace, "y")))


def page_of(folder, *recordings):
    with Store(recordings[0].settings(store={"path": folder})) as store:
        blocks = [recording.block() for recording in recordings]
        for block, recording in zip(blocks, recordings, strict=True):
            block.channels = tuple(recording.channels)
        replay(store, blocks, "run")
        (incident,) = incidents.select(store, events.Filter())
        return files.incident_file(store, incident, nearest_labelled)


def test_a_relay_and_a_pmu_share_one_time_axis(tmp_path):
    pmu, relay = with_sag(20, 10, 10.2, 0.7), with_sag(11, 10, 10.2, 0.4, kind="waveform", source="relay")
    relay.current[relay.at(10, 10.2), 0] = 10
    page = page_of(tmp_path, pmu, relay)
    lines = {(trace["yaxis"], trace["name"]): trace for trace in figures(page)["overlay"]["data"]}
    for name, depth in (("elm", 0.7), ("relay", 0.4)):
        seconds, pu = numbers(lines["y", name], "x"), numbers(lines["y", name], "y")
        assert np.nanmin(pu) == pytest.approx(depth, abs=0.01)
        assert seconds[pu < 0.9][[0, -1]] == pytest.approx([0, 0.2], abs=0.04)
    assert np.nanmax(numbers(lines["y2", "relay"], "y")) == pytest.approx(2000, rel=0.02)
    assert re.search(r"<b>AG 2,0\d\d A</b>", page)


def test_a_spectrum_shows_the_mode_at_its_amplitude(tmp_path):
    recording = Recording(150)
    recording.frequency += 0.02 * np.sin(2 * np.pi * 0.8 * recording.seconds) * (recording.seconds > 60)
    (trace,) = figures(page_of(tmp_path, recording))["spectrum"]["data"]
    peak = np.nanargmax(millihertz := numbers(trace, "y"))
    assert numbers(trace, "x")[peak] == pytest.approx(0.8, abs=0.01)
    assert millihertz[peak] == pytest.approx(20, rel=0.05)


def test_a_long_line_keeps_a_dip_of_one_sample_and_a_gap():
    values = np.ones(100_003)
    values[[54_321, -1]], values[70_000:71_000] = (0.2, 1.5), np.nan
    trace = plots.line(values, -1, 0.001, 500)
    seconds, kept = numbers(trace, "x"), numbers(trace, "y")
    assert len(kept) <= 500 and np.isnan(kept).any() and np.nanmax(kept) == 1.5
    assert seconds[np.nanargmin(kept)] == pytest.approx(53.321)


def test_a_thousand_sources_are_all_listed_and_few_are_drawn(tmp_path):
    hub = open_hub(tmp_path)
    (incident,) = take(hub, *(dip(f"pmu-{n}", 0, 0.2 + n / 2000, duration_s=0.1) for n in range(1000)))
    page = files.incident_file(hub.store, incident, nearest_labelled)
    assert len(page.encode()) < 10e6
    assert re.findall(r"pmu-(\d+)</td>", page) == [str(n) for n in range(1000)]
    traces = figures(page)["overlay"]["data"]
    assert {trace["name"] for trace in traces if trace["showlegend"]} == {f"pmu-{n}" for n in range(8)}
    drawn = {trace["name"] for trace in traces}
    assert len(drawn) == 60 and "pmu-999" in drawn


def test_a_busy_period_is_drawn_in_bars_and_still_counted_whole(tmp_path, monkeypatch):
    for module, name in ((period_plots, "MOST_POINTS"), (files, "LISTED"), (files, "MOST_ENCLOSED")):
        monkeypatch.setattr(module, name, 5)
    hub = open_hub(tmp_path, web={"url": "https://grid.example/"})
    found = take(hub, *(dip("elm", 900 * n, 0.85 if n else 0.3, duration_s=0.1) for n in range(40)))
    page = files.period_file(hub.store, PeriodFilter(until_ns=at(900 * 29)), nearest_labelled)
    assert "30 incidents, 1 critical" in page
    assert [sum(trace["y"]) for trace in figures(page)["timeline"]["data"]] == [1, 0, 29]
    assert [len(trace["text"]) for trace in figures(page)["itic"]["data"][2:]] == [1, 1, 0]
    # The oldest is too old for the list, but is the gravest.
    assert f'href="#{found[0].id}"' in page and f'id="{found[0].id}"' in page
    assert f'href="https://grid.example/incidents/{found[25].id}"' in page


def test_pages_say_when_there_is_nothing_to_show(tmp_path):
    hub = open_hub(tmp_path)
    assert "No source is known" in files.period_file(hub.store, PeriodFilter(), nearest_labelled)
    (incident,) = take(hub, dip("elm", 0))
    hub.store.execute("DELETE FROM captures")
    assert "samples were dropped" in files.incident_file(hub.store, incident, nearest_labelled)


def test_the_duration_beside_a_depth_is_of_that_dip(tmp_path):
    (incident,) = take(open_hub(tmp_path), dip("elm", 0, 0.4, duration_s=0.1), dip("oak", 0, duration_s=2))
    assert wording.brief(wording.measures_of(incident)) == "0.40 pu, for 100 ms"


def test_a_list_ends_by_its_incidents_whole_sizes_even_for_one_source(tmp_path):
    hub, index = open_hub(tmp_path), IncidentIndex()
    take(hub, *(dip(f"pmu-{n}", 100 * at) for at in range(5) for n in range(10)))
    index.refresh(hub.store)
    period = Period(index, PeriodFilter(source="pmu-3"))
    assert len(period_page.read_incidents(hub.store, period, period.newest(), 25)) == 3


def test_mutes_and_acknowledgements_are_shown_as_text(tmp_path):
    hub, now_ns = open_hub(tmp_path), time.time_ns()
    now_s = (now_ns - EPOCH_NS) / SECOND
    mutes.add(
        hub.store, [mutes.Mute("elm", True, now_ns, now_ns + 3600 * SECOND, "<u>work", "<u>ann")], now_ns
    )
    muted, other = take(hub, dip("elm/2", now_s + 1), dip("oak", now_s + 100))
    incident_updates.acknowledge(hub.store, other.id, "<u>bob")
    page = files.period_file(hub.store, PeriodFilter(), nearest_labelled)
    period, *enclosed = page[page.index("<main>") : page.index("</main>")].split('class="enclosed" id="')
    enclosed = {body[: len(muted.id)]: body for body in enclosed}
    assert "<u>" not in period + "".join(enclosed.values())
    assert period.count("<small>muted") == period.count("acknowledged by &lt;u&gt;bob") == 1
    assert "1 mute</a> in force" in period and "&lt;u&gt;work" in period
    assert "does not alert" in enclosed[muted.id] and "&lt;u&gt;ann muted elm until" in enclosed[muted.id]
    assert "muted" not in enclosed[other.id] and "Acknowledged by <b>&lt;u&gt;bob" in enclosed[other.id]


def test_a_period_names_what_began_before_it_and_goes_on(tmp_path):
    hub = open_hub(tmp_path)
    take(hub, dip("oak", 0), dip("elm", 500, 0.0, 10, state="open"))
    page = files.period_file(hub.store, PeriodFilter(at(1000)), nearest_labelled)
    assert re.findall("Still under way from before: <b>(.*?)</b>", page) == ["Interruption at elm"]


def test_a_period_says_what_the_model_learned_in_it(tmp_path):
    hub = open_hub(tmp_path)
    (incident,) = take(hub, dip("elm", 0))
    labels.give(hub.store, incident.ranked[0], "tree", "set")
    report = {"confusion": {"tree": {"tree": 4.0, "bird": 1.0}, "bird": {}}}
    draft = versions.Draft(b"weights", ["tree", "bird"], "first", reason="It beat chance.", report=report)
    activations.promote(hub.store, versions.add(hub.store, draft))
    now, earlier = (
        files.period_file(hub.store, PeriodFilter(until_ns=until_ns), nearest_labelled)
        for until_ns in (None, at(100))
    )
    for words in ("<b>v1</b>, which knows tree, bird", "tree 4 of 5; bird not measured"):
        assert words in now and words in earlier
    for words in ("<dd>1 tree</dd>", "promoted. It beat chance."):
        assert words in now and words not in earlier


def titles(figure):
    return [one["text"][3:-4] for one in figure["layout"]["annotations"]]


def in_the_terminal(store, incident):
    console = Console(width=100)
    with console.capture() as shown:
        console.print(incident_report.report(store, incident, 100))
    return shown.get()


def test_the_generic_channel_that_stepped_is_drawn_first_and_under_its_own_name(tmp_path):
    channels = [*(f"x{number}" for number in range(13)), "voltage"]
    hub = open_hub(tmp_path, signal={"kind": "generic", "channels": channels})
    stepped = event("pump", None, 0, changed=["voltage"])
    stepped.capture.signal = None
    (incident,) = take(hub, stepped)
    drawn = figures(files.incident_file(hub.store, incident, nearest_labelled))
    assert titles(drawn["overlay"])[:2] == titles(drawn["channels"])[:2] == ["voltage", "x0"]
    assert in_the_terminal(hub.store, incident).splitlines()[1].split() == ["voltage", "pump"]


def test_the_quantity_that_moved_leads_each_plot_and_the_nearest_examples(tmp_path):
    hub = open_hub(tmp_path)
    earlier, later, switched = take(
        hub,
        *(moved("elm", start_s, 2, -0.1, 59.9) for start_s in (0, 600)),
        event("elm", None, 1200, changed=["current"]),
    )
    labels.give(hub.store, earlier.ranked[0], "generation_loss", "set", "ann")
    drawn = figures(files.incident_file(hub.store, later, nearest_labelled))
    assert {titles(drawn[name])[0] for name in ("overlay", "channels", "example")} == {"Frequency, Hz"}
    assert "current" in in_the_terminal(hub.store, switched).splitlines()[1]


def test_a_plot_that_lacks_the_worst_source_says_so(tmp_path):
    hub = open_hub(tmp_path)
    (incident,) = take(hub, dip("elm", 0, 0.3), dip("oak", 0, 0.85))

    def shown():
        page = files.incident_file(hub.store, incident, nearest_labelled)
        return ["not on this plot" in one for one in (page, in_the_terminal(hub.store, incident))]

    assert shown() == [False, False]
    hub.store.execute("DELETE FROM captures WHERE item = ?", [incident.ranked[0].id])
    assert shown() == [True, True]
