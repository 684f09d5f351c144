"""The names that the models give events."""

from dataclasses import replace

import numpy as np

from gridcls.config.settings import Settings
from gridcls.model.abstention import confident_classes, is_sure
from gridcls.model.base.answers import is_slow
from gridcls.model.version import ModelVersion
from gridcls.records import Finding, Guess
from gridcls.signals.samples import Floats
from gridcls.signals.windows import is_whole
from gridcls.stream.detect.announcement import Announcement
from gridcls.stream.detect.base_kin import base_kin
from gridcls.stream.detect.base_naming import name_by_base
from gridcls.stream.detect.disturbance import Disturbance


def name_events(announcements: list[Announcement], model: ModelVersion, settings: Settings) -> None:
    """An event is named once, when it is first announced, and keeps that name and model version."""
    new = [one for one in announcements if one.first]
    for one in new:
        one.disturbance.model = model.id
    judged = [
        one.disturbance
        for one in new
        if one.params.common_form.is_faithful and is_whole(_window(one.disturbance))
    ]
    batch = min(one.params.batch for one in announcements)
    for first in range(0, len(judged), batch):
        _judge(judged[first : first + batch], model, settings)


def as_findings(announcements: list[Announcement], settings: Settings) -> list[Finding]:
    findings = []
    for disturbance, event, capture, first_announcement, params in announcements:
        event.model, event.guess = disturbance.model, disturbance.guess
        if disturbance.model_class and disturbance.guess:
            event.name, event.decided_by = disturbance.model_class, "model"
            event.confidence = disturbance.guess.proba[disturbance.model_class]
            if disturbance.base_guess:
                event.trace["resembles"] = list(disturbance.base_guess.proba)
        elif not (disturbance.peak_steps or event.conditions):
            event.decided_by = "model"  # it opened this one, though it then had no name for it
        # The site model's window is too short to call a slow event normal.
        if not disturbance.model_class and (is_slow(event.conditions) or not disturbance.called_normal):
            name_by_base(event, disturbance, params, settings)
        event.rate(settings.metrics.severity)
        finding = Finding(event, _window(disturbance), capture, signal_kind=params.signal_kind)
        if first_announcement and event.state != "open":
            findings.append(replace(finding, event=replace(event, state="open")))
        findings.append(finding)
    return findings


def _judge(disturbances: list[Disturbance], model: ModelVersion, settings: Settings) -> None:
    classifier = model.classifier
    assessment = classifier.assess(np.array([_window(disturbance) for disturbance in disturbances]))
    classes = [str(name) for name in classifier.classes_]
    sure = is_sure(assessment, settings).tolist()
    for index, name in enumerate(confident_classes(assessment, classes, settings)):
        disturbances[index].model_class = name
        if name and settings.model.base:
            disturbances[index].base_guess = base_kin(classifier, settings.events.name_confidence).get(name)
        disturbances[index].called_normal = sure[index] and name is None
        disturbances[index].guess = Guess.of(assessment, index, classes, classifier.expert_names)


def _window(disturbance: Disturbance) -> Floats:
    assert disturbance.window is not None  # cut when it was announced
    return disturbance.window
