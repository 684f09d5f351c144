"""Puts what workers find into the store, once, however often they report it."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from gridcls.config.roles import Kind
from gridcls.labeling.learning.learner import Learner
from gridcls.labeling.review import queue
from gridcls.model.version import ModelVersion
from gridcls.records import Capture, Delivery, Event, Finding, Health, QuietWindow
from gridcls.signals.samples import SECOND, UNKNOWN
from gridcls.signals.severity import is_graver
from gridcls.store import captures, events, incident_updates, joining, outbox, paging, quiet_windows, sources
from gridcls.store.database import Store
from gridcls.store.renames import Renames

_STATES = ("open", "capped", "truncated", "closed")  # each knows more of the end than the one before


class Hub:
    def __init__(self, store: Store, live: bool) -> None:
        """Live, events go to the outbox and keep their first name. A replay names stored events afresh."""
        self.store, self._live = store, live
        self.learner = Learner(store)
        self.events_opened: Counter[str] = Counter()
        self.incidents_opened: Counter[str] = Counter()
        self._renamed, self._severity = Renames(), store.settings.metrics.severity
        self.changes = 0  # to stored events
        self._unseen_findings: list[Finding] = []
        self._unseen_samples: list[QuietWindow] = []

    def take(self, deliveries: list[Delivery]) -> None:
        store = self.store
        findings = [finding for delivery in deliveries for finding in delivery.findings]
        opened: list[tuple[Event, bool]] = []
        with store.transaction():
            if findings:
                self._renamed = Renames.of(store)
                self._severity = self._renamed.severity(store.settings.metrics.severity)
            closed = [kept for finding in findings if (kept := self._keep(finding, opened))]
            queue.offer(store, closed)
            new_samples = quiet_windows.add(
                store, [sample for delivery in deliveries for sample in delivery.samples]
            )
            for delivery in deliveries:
                sources.record(store, delivery)
                for health in delivery.health:
                    if health.ongoing or health.news_since_ns:
                        self._bring_up_to_date(health)
                events.keep_configs(store, delivery.configs)
        for event, first_of_incident in opened:
            self.events_opened[event.name] += 1
            self.incidents_opened[event.name] += first_of_incident
        self._unseen_findings += closed
        self._unseen_samples += new_samples

    def learn(self, models: Mapping[Kind, ModelVersion]) -> None:
        """Shows the learner what was stored since the last call. It is slow, so no event waits for it."""
        findings, self._unseen_findings = self._unseen_findings, []
        quiet, self._unseen_samples = self._unseen_samples, []
        if findings or quiet:
            self.learner.observe(findings, quiet, models)

    def update_incidents(self) -> None:
        """Writes the messages of changed incidents. That reads all their events, so `take` leaves it."""
        self.changes += incident_updates.publish_due(self.store)

    def close_abandoned(self) -> None:
        """Closes events that their source has long passed, as a worker that lost its state leaves them."""
        window_s = max(own.settings.window_s for own in self.store.each_kind())
        overdue_s = self.store.settings.events.max_length_s + 2 * window_s
        for event in events.left_open(self.store, round(overdue_s * SECOND)):
            with self.store.transaction():
                self._put(replace(event, state="truncated"), event, provisional=True)

    def _keep(self, finding: Finding, opened: list[tuple[Event, bool]]) -> Finding | None:
        """Returns the finding as stored, if this is the first time that its event has closed."""
        store, event = self.store, replace(self._renamed.event(finding.event), incident=None)
        event.rate(self._severity)
        stored = events.get(store, event.id) or events.same_disturbance(store, event)
        if stored:
            event = replace(event, id=stored.id, incident=stored.incident, label=stored.label)
            if self._live:
                event.backlog &= stored.backlog
                event = _under_its_first_model(event, stored)
                event.rate(self._severity)
            # An oscillation that dies away has still grown.
            goes_on = event.end_ns > stored.end_ns or (stored.state == "open" and event.state != "open")
            goes_on |= _ends_where_it_stood(event, stored)
            if goes_on and "oscillation" in stored.conditions and is_graver(stored.severity, event.severity):
                event.severity = stored.severity
            if not self._is_news(event, stored):
                return None
        signal = finding.capture.signal if finding.capture else None
        event.incident = joining.join(store, event, signal.sample_rate_hz if signal else None)
        if stored is None:
            opened.append((event, joining.is_empty(store, event.incident)))
        self._put(event, stored, finding.provisional)
        of_kind = store.of_kind(finding.signal_kind)
        # What an operator has labelled stays what they saw.
        if finding.capture and not (stored and stored.label and stored.state != "open"):
            captures.save(of_kind, event.id, finding.window, finding.capture)
        elif not stored:
            captures.save(of_kind, event.id, finding.window, Capture(event.start_ns, finding.window))
        was_open = stored is None or stored.state == "open"
        return replace(finding, event=event) if was_open and event.state != "open" else None

    def _is_news(self, event: Event, stored: Event) -> bool:
        # A step that proves to be a ringdown is known better, even where that makes it milder.
        if self._live and "critical" not in (event.severity, stored.severity):
            for later, earlier in ((event, stored), (stored, event)):
                if later.end_ns > earlier.end_ns and {*later.conditions} > {*earlier.conditions}:
                    return later is event
        if is_graver(event.severity, stored.severity):
            return True
        if self._live and is_graver(stored.severity, event.severity):
            return False
        if stored.state == "open":
            return event.state != "open" or event.end_ns > stored.end_ns
        if event.state == "open":
            # Its source had fallen silent, but it goes on, and has got worse.
            return event.end_ns > stored.end_ns and event.conditions != stored.conditions and self._live
        # A recording that stops early, as a capture does, knows less of the event than the store.
        if event.state != "closed" and event.end_ns < stored.end_ns:
            return False
        if not self._live or (stored.state != "closed" and event.end_ns > stored.end_ns):
            return True
        return _ends_where_it_stood(event, stored) or events.is_provisional(self.store, stored.id)

    def _bring_up_to_date(self, health: Health) -> None:
        """What holds now is news, however late it was found. So is what only a slow clock made look old."""
        store = self.store
        late = [event for one in health.ongoing if (event := events.get(store, one)) and event.backlog]
        if health.news_since_ns:
            found = paging.found_late(
                store, health.source, health.news_since_ns, health.last_ns + 60 * SECOND
            )
            late += [event for event in found if event.id not in health.ongoing]
        for event in late:
            self._put(replace(event, backlog=False), event, events.is_provisional(store, event.id))
        for one in health.ongoing:
            paging.keep_active(store, one)
            paging.wake(store, one)
            joining.go_on(store, one, health.last_ns)

    def _put(self, event: Event, before: Event | None, provisional: bool) -> None:
        body = event.to_json()
        # A repeat after a restart must not bring an incident back.
        changed = self._live and (before is None or body != before.to_json())
        events.put(self.store, event, provisional, live=changed)
        incident_updates.note_event(self.store, event, live=changed)
        if changed:
            self.changes += 1
            paging.follow_mutes(self.store, event, before)
            paging.escalate(self.store, event, before)
            outbox.add(self.store, event.id, json.dumps(body))


def _ends_where_it_stood(event: Event, stored: Event) -> bool:
    """An oscillation's end is dated back to its last swing, so it can close without having grown longer."""
    later = _STATES.index(event.state) > _STATES.index(stored.state)
    return later and event.end_ns == stored.end_ns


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
