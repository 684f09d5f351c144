"""The parts of the benchmark: who races on what, and the figures that follow."""

import shutil
import statistics
import uuid
from dataclasses import asdict
from functools import cached_property
from importlib.util import find_spec

from benchmarks.chaos import install
from benchmarks.throughput import checkouts, hub, latency, memory, workload
from benchmarks.throughput.race import Contender, race, ratio, run_peer
from gridcls import ExTPACLClassifier
from gridcls.model.version import ModelVersion
from gridcls.signals.simulator.fleet import classes, examples
from tests.models import simulated_model
from tests.sites import Site

_FORMS = {"sample": "single JSON samples", "block": "JSON blocks", "arrow": "Arrow blocks"}
_PMUS_A_DEVICE = 20  # so that the fleet of waveforms takes about as long
_NEVER_S = 86_400  # a stretch has its one checkpoint at its end, however long it takes


class Parts:
    def __init__(self, broker, folder, options, release):
        """`release` is the folder with the code to compare with, if any."""
        self._broker, self._folder, self._options, self._release = broker, folder, options, release
        self._capacities = {}

    def block(self):
        """JSON blocks, beside the release, the bare poll loop, the model alone and no site model"""
        site, feed = self._pmus("block")
        day_one = Contender("no site model", "gridcls", self._beside(site), feed)
        self._race(site, feed, [day_one, *self._rivals(site, feed)], model_alone=True)

    def sample(self):
        """single JSON samples, beside the release and the bare poll loop"""
        site, feed = self._pmus("sample")
        self._race(site, feed, self._rivals(site, feed))

    def arrow(self):
        """PMUs in Arrow blocks"""
        self._race(*self._pmus("arrow"))

    def c37118(self):
        """C37.118 frames from concentrators"""
        site, feed = self._site(self._model), workload.Concentrators(workload.fleet(self._options.sources))
        self._race(site, feed, about=f"PMUs in C37.118, {min(feed.sources, workload.PMUS_A_FRAME)} a frame")

    def waveform(self):
        """continuous waveforms in Arrow blocks, from a twentieth as many devices"""
        site, signal = self._site(signal=asdict(workload.WAVEFORM)), workload.WAVEFORM
        labels = [*classes(signal)] * 6 + ["normal"] * 40
        windows = examples(signal, labels, site.settings.window_samples)
        classifier = ExTPACLClassifier(signal=signal, random_state=0).fit(windows, labels)
        install(site.settings, ModelVersion("v1", classifier))
        fleet = workload.fleet(max(1, self._options.sources // _PMUS_A_DEVICE), signal)
        about = f"devices in Arrow blocks, six channels at {signal.sample_rate_hz:,.0f} samples a second"
        self._race(site, workload.Native(fleet, site.settings, "arrow"), about=about, model_alone=True)

    def scaling(self):
        """half the sources, against ten times as many"""
        fleets = [self._pmus("block", max(1, self._options.sources // 2), copies) for copies in (1, 10)]
        few, many = (Contender(f"{feed.sources:,} sources", "gridcls", site, feed) for site, feed in fleets)
        race([few, many], self._options.repeats)
        median, least, most = (10 * times for times in ratio(few, many))
        print(
            f"\nScaling: {many.name} cost {median:.1f} times the CPU of {few.name} ({least:.1f}–{most:.1f})"
        )
        print(f"  PMUs a core: {many.capacity:,.0f} and {few.capacity:,.0f}")

    def memory(self):
        """a simulated day"""
        with self._site(self._model, checkpoint_s=30) as site:
            memory.report(site, self._options.hours)

    def hub(self):
        """the hub alone"""
        model = self._model
        print(
            f"\nThe hub stores {hub.events_a_second(self._site(model).settings, model):,.0f} events a second"
        )
        for sources in (1000, 10_000):
            opening_s, closing_s = hub.incident_s(self._site(model).settings, model, sources)
            print(f"  {sources:,} in one incident: {opening_s:.1f} s to open, {closing_s:.1f} s to close")
        for sources in (1000, 10_000, 100_000):
            share = hub.health_share(self._site(model).settings, model, sources)
            print(f"  {sources:,} quiet sources take {share:.1%} of its time")

    def latency(self):
        """from a message to its event, at half capacity"""
        scenes = latency.SCENES[: self._options.scenes]
        halves = {form: round(self._capacity(form) / 2) for form, *_ in scenes}
        print("\nLatency at half capacity")
        for form, *scene in scenes:
            with self._site(self._model, checkpoint_s=30) as site:
                latency.report(site, self._model, halves[form], form, *scene, seconds=self._options.seconds)

    def incident(self):
        """from one disturbance that a whole fleet sees to its incident in the metrics"""
        half = round(self._capacity("block") / 2)
        print("\nA wide-area incident at half capacity")
        with self._site(self._model, checkpoint_s=30) as site:
            latency.wide_area(site, self._model, half)

    @cached_property
    def _model(self):
        return simulated_model()

    @cached_property
    def _released_state(self):
        site = Site(self._folder / "trained")
        checkouts.train(self._release, site)
        return site.settings.store.path

    def _site(self, model=None, topic=None, checkpoint_s=_NEVER_S, **sections):
        """With a config, a group and a state folder of its own, and a new topic unless one is given."""
        kafka = {"checkpoint_interval_s": checkpoint_s, "session_timeout_ms": 15_000}
        site = Site(
            self._folder / uuid.uuid4().hex, self._broker, kafka=kafka, metrics={"port": 0}, **sections
        )
        if topic:
            site.configure(kafka={"topic": topic})
        else:
            self._broker.create_topic(site.settings.kafka.topic, workload.PARTITIONS)
        if model:
            install(site.settings, model)
        return site

    def _beside(self, site):
        return self._site(topic=site.settings.kafka.topic)

    def _pmus(self, form, sources=None, copies=1):
        site, fleet = self._site(self._model), workload.fleet(sources or self._options.sources)
        return site, workload.Native(fleet, site.settings, form, copies)

    def _rivals(self, site, feed):
        """Each commit sets the Kafka client up in its own way, so each has a bare poll loop."""
        poll_loop = Contender("poll loop", "poll_only", site, feed)
        if not self._release:
            return [poll_loop]
        own, name = self._beside(site), self._options.against
        shutil.copytree(self._released_state, own.settings.store.path)
        released = Contender(name, "gridcls", own, feed, self._release)
        return [poll_loop, released, Contender("its poll loop", "poll_only", own, feed, self._release)]

    def _capacity(self, form):
        if form not in self._capacities:
            self._race(*self._pmus(form))
        return self._capacities[form]

    def _race(self, site, feed, rivals=(), about=None, model_alone=False):
        ours = Contender("gridcls", "gridcls", site, feed)
        model = Contender("the model alone", "model_alone", site, feed)
        contenders = [ours, *rivals]
        race(contenders + [model] * model_alone, self._options.repeats)
        if not ours.scored:
            raise SystemExit("The site model has scored no window.")
        if not about:
            about, self._capacities[feed.form] = f"PMUs in {_FORMS[feed.form]}", ours.capacity
        if rivals and not self._options.no_peer and find_spec("quixstreams"):
            contenders.append(Contender("Quix Streams", "quix", site, feed))
            run_peer(contenders[-1])
        print(f"\n{feed.sources:,} {about}")
        _print_table(contenders)
        if model_alone:
            window_s = statistics.median(answer["cpu_s"] / answer["scored"] for answer in model.answers)
            share = window_s * ours.scored * ours.capacity
            print(f"  The model alone takes {window_s * 1e6:,.0f} µs a window: {share:.0%} of gridcls's time")


def _print_table(contenders):
    """The first is the one that the others are compared with."""
    print(f"  {'':14}{'a core':>9}{'µs':>8}{'scored':>8}{'events':>8}  gridcls as a multiple")
    for own in contenders:
        work = f"{own.scored:8.2f}{own.events:8,}" if own.job == "gridcls" else " " * 16
        times = "" if own is contenders[0] else "{:.2f} ({:.2f}–{:.2f})".format(*ratio(contenders[0], own))
        print(f"  {own.name:14}{own.capacity:9,.0f}{1e6 / own.capacity:8,.0f}{work}  {times}".rstrip())
