"""Puts what workers find into the store, once, however often they report it."""

import json
from collections import Counter
from dataclasses import replace

from gridcls.labeling import queue
from gridcls.labeling.learner import Learner
from gridcls.model.version import ModelVersion
from gridcls.signals.samples import SECOND, UNKNOWN
from gridcls.store import captures, events, incidents, samples, sources
from gridcls.store.database import Store
from gridcls.store.records import Delivery, Event, Finding, Sample


class Hub:
    def __init__(self, store: Store, live: bool) -> None:
        """Live, events go to the outbox and keep their first name. A replay names stored events afresh."""
        self.store, self._live = store, live
        self.learner = Learner(store)
        self.events_opened: Counter[str] = Counter()
        self.incidents_opened: Counter[str] = Counter()
        self._unseen_findings: list[Finding] = []
        self._unseen_samples: list[Sample] = []

    def take(self, deliveries: list[Delivery]) -> None:
        store = self.store
        findings = [finding for delivery in deliveries for finding in delivery.findings]
        opened: list[tuple[Event, bool]] = []
        with store.transaction():
            closed = [kept for finding in findings if (kept := self._keep(finding, opened))]
            queue.offer(store, closed)
            new_samples = samples.add(
                store, [sample for delivery in deliveries for sample in delivery.samples]
            )
            for delivery in deliveries:
                sources.record(store, delivery)
                store.execute_many("INSERT OR IGNORE INTO configs VALUES (?, ?)", delivery.configs.items())
        for event, first_of_incident in opened:
            self.events_opened[event.name] += 1
            self.incidents_opened[event.name] += first_of_incident
        self._unseen_findings += closed
        self._unseen_samples += new_samples

    def learn(self, model: ModelVersion | None) -> None:
        """Shows the learner what was stored since the last call. It is slow, so no event waits for it."""
        findings, self._unseen_findings = self._unseen_findings, []
        quiet, self._unseen_samples = self._unseen_samples, []
        if findings or quiet:
            self.learner.observe(findings, quiet, model)

    def close_abandoned(self) -> None:
        """Closes events that their source has long passed, as a worker that lost its state leaves them."""
        settings = self.store.settings
        overdue_s = (
            settings.events.max_length_s + 2 * settings.window_samples / settings.signal.sample_rate_hz
        )
        passed = "(SELECT max(last_ns) FROM sources WHERE source = events.source) > start_ns + ?"
        for event in events.where(self.store, f"state = 'open' AND {passed}", [round(overdue_s * SECOND)]):
            with self.store.transaction():
                self._put(replace(event, state="truncated"), provisional=True, publish=True)

    def _keep(self, finding: Finding, opened: list[tuple[Event, bool]]) -> Finding | None:
        """Returns the finding as stored, if this is the first time that its event has closed."""
        store, event = self.store, finding.event
        stored = events.get(store, event.id) or self._same_disturbance(event)
        if stored is None:
            event = replace(event, incident=incidents.join(store, event.source, event.start_ns))
            opened.append(
                (event, not store.value("SELECT 1 FROM events WHERE incident = ?", [event.incident]))
            )
        elif not self._is_news(finding, stored):
            return None
        else:
            event = replace(event, id=stored.id, incident=stored.incident, label=stored.label)
            if self._live:
                event = _under_its_first_model(replace(event, backlog=stored.backlog), stored)
        publish = stored is None or (event.state != "open" and event.to_json() != stored.to_json())
        self._put(event, finding.provisional, publish)
        # What an operator has labelled stays what they saw.
        if not (stored and stored.label and stored.state != "open"):
            captures.save(store, event.id, finding.window, finding.capture)
        was_open = stored is None or stored.state == "open"
        return replace(finding, event=event) if was_open and event.state != "open" else None

    def _same_disturbance(self, event: Event) -> Event | None:
        """A source's events never overlap. One that does was found again, with another onset."""
        earlier = events.where(
            self.store,
            "source = ? AND start_ns < ? ORDER BY start_ns DESC LIMIT 1",
            [event.source, event.end_ns],
        )
        return next((stored for stored in earlier if stored.end_ns > event.start_ns), None)

    def _is_news(self, finding: Finding, stored: Event) -> bool:
        if stored.state == "open":
            return finding.event.state != "open" or finding.event.end_ns > stored.end_ns
        # A recording that stops early, as a capture does, knows less of the event than the store.
        event = finding.event
        if event.state == "open" or (event.state == "truncated" and event.end_ns < stored.end_ns):
            return False
        return not self._live or bool(
            self.store.value("SELECT provisional FROM events WHERE id = ?", [stored.id])
        )

    def _put(self, event: Event, provisional: bool, publish: bool) -> None:
        events.put(self.store, event, provisional)
        if publish and self._live:
            self.store.execute(
                "INSERT INTO outbox (key, body) VALUES (?, ?)", [event.id, json.dumps(event.to_json())]
            )


def _under_its_first_model(event: Event, stored: Event) -> Event:
    """After a restart, an event can be found again under a newer version than it opened under."""
    if event.model == stored.model:
        return event
    event = replace(event, model=stored.model, guess=stored.guess)
    if stored.decided_by == "model":
        return replace(event, name=stored.name, confidence=stored.confidence, decided_by="model")
    if event.rule_class:
        return replace(event, name=event.rule_class, confidence=1.0, decided_by="rule")
    return replace(event, name=UNKNOWN, confidence=0.0, decided_by="detector")
