import pytest

from gridcls.readers.channel_roles import Channel, guess_circuits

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
    ("waveform", {"VR": "va", "VY": "vb", "VB": "vc", "IU": "ia", "IV": "ib", "IW": "ic"}),
    (
        "waveform",
        {"VA": "va", "VB": "vb", "VC": "vc", "VS": None, "V1": None, "V2": None, "DC Voltage": None},
    ),
    ("waveform", {"Reg_Uc": None, "Meas_UgRel": None, "AVR_Vs": None, "is_valid": None, "trip": None}),
    ("waveform", {"Feeder_Va": "va", "Temp in C": None, "value": None, "TRIP": "trip", "52A": "breaker"}),
    ("phasor", {"ALDER.B230.VA.MAG": "va_mag", "ALDER.B230.VB.ANG": "vb_ang", "ALDER.frq": "freq"}),
    ("waveform", {"VRN": "va", "VYN": "vb", "VBN": "vc", "VRY": "vab", "VYB": "vbc", "VBR": "vca"}),
    ("waveform", {"U L1-E": "va", "U L2-N": "vb", "Vcg": "vc", "UL1-L2": "vab", "Voltage B-C": "vbc"}),
    ("waveform", {"Vabc_1": "va", "Vabc_2": "vb", "Vabc_3": "vc"}),
    ("phasor", {"Va:Magnitude": "va_mag", "Va:Angle": "va_ang", "Freq": "freq"}),
    ("phasor", {"VA P": "va_mag", "VB P": "vb_mag", "VC P": "vc_mag", "VN P": None, "VP P": "v1_mag"}),
    ("phasor", {"V1LPM": "v1_mag", "VALPM": "va_mag", "VBLPM": "vb_mag", "I1WPM Angle": "i1_ang"}),
    ("waveform", {"Voltage": "va", "Current": "ia", "temperature": None}),
    ("phasor", {"VAM": "va_mag", "VAA": "va_ang", "VCM": "vc_mag", "VCA": "vc_ang"}),
    ("phasor", {"VM": "v1_mag", "VA": "v1_ang", "IM": "i1_mag", "IA": "i1_ang"}),
    ("waveform", {"IA": "ia", "IB": "ib", "IC": "ic", "IM": None}),
    ("phasor", {"VA_abs": "va_mag", "VA_phi": "va_ang", "IA Amplitude": "ia_mag", "IA Phase": "ia_ang"}),
    ("phasor", {"vpos_mag": "v1_mag", "vneg_mag": None, "I- Mag": None, "I+ Mag": "i1_mag"}),
    ("phasor", {"VA_real": None, "VA_imag": None, "Frequency deviation [mHz]": "freq"}),
    ("phasor", {"delta_f": None, "freq": "freq", "df": "rocof"}),
    ("phasor", {"df (mHz)": "freq"}),
    ("waveform", {"Vs_a": "va", "Vs_b": "vb", "Vs_c": "vc", "Isc": None}),
    (
        "waveform",
        {"A PH LINE 12 [A]": "ia", "B PH LINE 12 [A]": "ib", "母线Ua": "va", "220kV母线B相 [kV]": "vb"},
    ),
]


@pytest.mark.parametrize(("kind", "names"), FAMILIES)
def test_the_usual_spellings_get_their_roles(kind, names):
    roles = guess_circuits([Channel(name) for name in names], kind).roles
    assert roles == {role: name for name, role in names.items() if role}


def test_bays_are_never_mixed():
    channels = [Channel(f"{bay} I{phase}", "A") for phase in "ABC" for bay in ("North", "South")][:-1]
    guess = guess_circuits(channels, "waveform", bay="south")
    assert guess.roles == {"ia": "South IA", "ib": "South IB"} and list(guess.circuits) == ["", "North"]


def three(*patterns, letters="ABC"):
    return [pattern.replace("*", letter) for pattern in patterns for letter in letters]


# The names, with * for the phase, and each circuit's voltages and currents.
DEVICES = [
    (["U*1: North", "I*1: North", "U*2: South", "I*2: South"], {"": (0, 1), "2 South": (2, 3)}),
    (["U*1", "I*1", "U* remote", "I* remote"], {"": (0, 1), "remote": (2, 3)}),
    (["V*", "I*", "I*2"], {"": (0, 1), "2": (0, 2)}),
    (["BUS1_V*", "LINE1_I*", "LINE2_I*"], {"": (0, 1), "LINE2": (0, 2)}),
    (["BUS1_V*", "L1_I*", "L2_I*", "BUS2_V*", "L3_I*"], {"": (0, 1), "L2": (0, 2), "L3": (3, 4)}),
    (["North V*", "South V*", "South I*", "North I*"], {"": (0, 3), "South": (1, 2)}),
    (["BUS1_V*", "BUS2_V*", "LINE_I*"], {"": (0, 2), "BUS2": (1, None)}),
    (["V*Y", "V*Z", "I*W", "I*X"], {"": (0, 2), "X": (1, 3)}),
    (["V*LPM", "I*WPM", "I*XPM"], {"": (0, 1), "X": (0, 2)}),
    (["Phase * Bus 1 Voltage", "Current Feeder 1 *", "Current Feeder 2 *"], {"": (0, 1), "Feeder2": (0, 2)}),
    (["V*", "V* THD", "Max V*", "I*", "I* diff"], {"": (0, 3)}),
]


@pytest.mark.parametrize(("patterns", "expected"), DEVICES)
@pytest.mark.parametrize(("kind", "suffix"), [("waveform", ""), ("phasor", "_mag")])
def test_each_circuit_has_its_currents_and_the_voltages_of_its_bus(patterns, expected, kind, suffix):
    found = guess_circuits([Channel(name + suffix) for name in three(*patterns)], kind)
    assert found.circuits == {
        circuit: {
            f"{quantity}{letter.lower()}{suffix}": patterns[at].replace("*", letter) + suffix
            for quantity, at in zip("vi", places, strict=True)
            for letter in "ABC"
            if at is not None
        }
        for circuit, places in expected.items()
    }


def test_the_headers_fields_outrank_names_that_say_nothing():
    described = [
        (unit, phase, circuit) for unit in ("kV", "A") for circuit in ("T1", "T2") for phase in "RST"
    ]
    channels = [Channel(f"CH{at}", *fields) for at, fields in enumerate(described)]
    found = guess_circuits([*channels, Channel("Sync", "kV", "X"), Channel("Oil", "C")], "waveform")
    assert list(found.roles.values()) == ["CH0", "CH1", "CH2", "CH6", "CH7", "CH8"]
    assert list(found.circuits["T2"].values()) == ["CH3", "CH4", "CH5", "CH9", "CH10", "CH11"]
    assert found.left_out == ["Sync"]


def test_a_lines_one_voltage_does_not_take_the_place_of_its_bus():
    found = guess_circuits([Channel(name) for name in [*three("V*", "Line I*"), "Line VB"]], "waveform")
    assert list(found.roles.values()) == three("V*", "Line I*")


def test_an_angle_that_names_no_quantity_follows_its_magnitude():
    fields = [("PM1", "V", "Pm"), ("PA1", "Rads", "Pa"), ("PM2", "A", "Pm"), ("PA2", "Rads", "Pa")]
    fields += [("PM3", "A", "Pm"), ("PA3", "Rads", "Pa"), ("PM4", "A", "-m"), ("FQ", "Hz", "F")]
    found = guess_circuits([Channel(*one) for one in fields], "phasor")
    bus = {"v1_mag": "PM1", "v1_ang": "PA1", "freq": "FQ"}
    assert list(found.circuits.values()) == [
        bus | {"i1_mag": "PM2", "i1_ang": "PA2"},
        bus | {"i1_mag": "PM3", "i1_ang": "PA3"},
    ]
    assert found.left_out == ["PM4"]


@pytest.mark.parametrize(
    "names", [("frequency", "voltage", "angle"), ("Voltage", "Frequency", "Phase Angle")]
)
def test_a_bare_angle_is_that_of_the_only_voltage(names):
    assert list(guess_circuits(list(map(Channel, names)), "phasor").roles) == ["v1_mag", "v1_ang", "freq"]
