"""Which of a source's channels the rules read.

The config says which quantities are wanted. A source that has one of them only in another form, such as the
positive sequence in place of three phases, is read in that form.
"""

from collections.abc import Collection, Sequence

from gridcls.config.roles import CONTACTS, ROLES


def _phasors(*names: str) -> tuple[str, ...]:
    return tuple(f"{name}_{part}" for name in names for part in ("mag", "ang"))


# For each quantity, the forms that it may come in, the best first.
FORMS: dict[str, tuple[tuple[tuple[str, ...], ...], ...]] = {
    "phasor": ((_phasors("va", "vb", "vc"), _phasors("v1")), (_phasors("ia", "ib", "ic"), _phasors("i1"))),
    "waveform": ((("va", "vb", "vc"), ("vab", "vbc", "vca")),),
    "generic": (),
}


def best_channels(kind: str, wanted: Sequence[str], present: Collection[str]) -> tuple[str, ...]:
    """`wanted` itself, for a source that has the best of those.

    >>> best_channels("phasor", ["va_mag", "vb_mag", "vc_mag", "freq"], {"v1_mag", "i1_mag", "freq"})
    ('freq', 'v1_mag', 'v1_ang')
    """
    levels = {role for role in present if not role.endswith("_ang") and role not in ("stat", *CONTACTS)}
    channels = list(wanted)
    for forms in FORMS[kind]:
        had = [form for form in forms if levels.intersection(form)]
        if had and any(role in form for form in forms for role in wanted):
            best = next((form for form in had if levels.intersection(form, wanted)), had[0])
            if not levels.intersection(best, wanted):
                channels = [role for role in channels if not any(role in form for form in forms)] + [*best]
            channels = [role for role in channels if role not in sum(forms[: forms.index(best)], ())]
    if kind != "generic" and levels.isdisjoint(channels) and levels.intersection(ROLES[kind]):
        return best_channels(kind, [role for role in ROLES[kind] if role not in CONTACTS], present)
    contacts = [role for role in CONTACTS if kind == "waveform" and role in present and role not in channels]
    return (*channels, *contacts)


def in_use(kind: str, channels: Sequence[str]) -> frozenset[str]:
    """Without the forms that a better one among them makes needless."""
    used = set(channels)
    for forms in FORMS[kind]:
        for form in [form for form in forms if used.intersection(form)][1:]:
            used -= set(form)
    return frozenset(used)
