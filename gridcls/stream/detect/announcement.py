"""What a source hands on to be named and published."""

from typing import NamedTuple

from gridcls.records import Capture, Event
from gridcls.stream.detect.disturbance import Disturbance
from gridcls.stream.detect.parameters import Parameters


class Announcement(NamedTuple):
    """A disturbance to report, as it stood at that moment. The model has yet to have its say."""

    disturbance: Disturbance
    event: Event
    capture: Capture | None
    first: bool
    params: Parameters
