"""The two parts of a phasor, in spellings that are plain only beside each other: `VAM` and `VAA`."""

from collections.abc import Collection

_MAGNITUDES = ("magnitude", "amplitude", "modulus", "ampl", "mag", "abs", "mod", "amp", "rms", "m")
_ANGLES = ("phase", "theta", "angle", "phi", "arg", "ang", "deg", "ph", "a")
_REALS, _IMAGINARIES = (" real", " re"), (" imaginary", " imag", " im")
_PAIRS = (
    ("mag", _MAGNITUDES, _ANGLES),
    ("ang", _ANGLES, _MAGNITUDES),
    ("ang", (" phase", " theta", " phi", " arg"), ("",)),
    ("rectangular", _REALS, _IMAGINARIES),
    ("rectangular", _IMAGINARIES, _REALS),
)


def paired_part(text: str, known: Collection[str]) -> tuple[str, str]:
    """The name without its ending, and the part that this means if the other part is among `known`.

    >>> paired_part("va phi", {"va abs"}), paired_part("va", {"vm"}), paired_part("ia", {"im", "ib"})
    (('va', 'ang'), ('v', 'ang'), ('ia', ''))
    """
    for part, endings, partners in _PAIRS:
        for ending in endings:
            stem = text.removesuffix(ending)
            if stem == text or not any(stem + partner in known for partner in partners):
                continue
            # IM beside IA and IB is a parallel line's current. VAB beside VAM and VAA is another phasor.
            if stem and not (len(ending) == 1 and stem.rstrip()[-1] in "vui" and f"{stem}b" in known):
                return stem.rstrip(), part
    return text, ""
