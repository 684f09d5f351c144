"""The section on the model that comes with gridcls."""

from gridcls.config.section import Section


class Model(Section):
    """The [base models](base-models.md), which know grid events before a site has labelled any."""

    base: bool = True
    """Whether they name events, and a site's model starts from them. If not, it is fitted from scratch."""
