"""The sections that govern what the system teaches itself."""

from gridcls.config.section import Section


class Learning(Section):
    """Fine-tuning and promotion."""
