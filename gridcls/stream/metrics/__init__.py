"""What the daemon tells Prometheus and health probes about itself."""

from gridcls.stream.metrics.exporter import Exporter

__all__ = ["Exporter"]
