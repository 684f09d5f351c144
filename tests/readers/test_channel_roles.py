import pytest

from gridcls.readers.channel_roles import Channel, guess_roles

# Each name, and the role that it should get; None for a name that is not ours.
FAMILIES = [
    (
        "phasor",
        {
            "VPHM": "v1_mag",
            "VPHA": "v1_ang",
            "IPHM": "i1_mag",
            "FREQ": "freq",
            "DFDT": "rocof",
            "FLAG": "stat",
        },
    ),
    ("phasor", {"f": "freq", "v_va1_m": "va_mag", "v_va1_a": "va_ang", "i_ib1_m": "ib_mag", "alpha": None}),
    (
        "phasor",
        {"L1MAG": "va_mag", "L2ANG": "vb_ang", "C3MAG": "ic_mag", "LSTATE": None, "Active-Power-1 [W]": None},
    ),
    ("phasor", {"v1_mag": "v1_mag", "v2_mag": None, "v0_mag": None, "Frequency (Hz)": "freq"}),
    ("phasor", {"V1 Mag": "va_mag", "V2 Mag": "vb_mag", "V3 Mag": "vc_mag", "df/dt": "rocof"}),
    (
        "phasor",
        {
            "PhaseAVoltageMagnitude": "va_mag",
            "Current B Angle": "ib_ang",
            "vmag": "v1_mag",
            "vcmag": "vc_mag",
        },
    ),
    (
        "waveform",
        {"UL1": "va", "U_L2": "vb", "Vcn": "vc", "VAB": "vab", "IR": "ia", "3I0": "in", "Power [VA]": None},
    ),
    ("waveform", {"Voltage": "va", "Current": "ia", "temperature": None}),
]


@pytest.mark.parametrize(("kind", "names"), FAMILIES)
def test_the_usual_spellings_get_their_roles(kind, names):
    roles = guess_roles([Channel(name) for name in names], kind).roles
    assert roles == {role: name for name, role in names.items() if role}


def test_bays_are_never_mixed():
    channels = [Channel(f"{bay} I{phase}", "A") for phase in "ABC" for bay in ("North", "South")][:-1]
    guess = guess_roles(channels, "waveform", bay="south")
    assert guess.roles == {"ia": "South IA", "ib": "South IB"} and guess.other_bays == ["North IA"]
