"""From a configuration's names to sources and roles."""

import pytest

from gridcls.config.mapping import Input
from gridcls.readers.c37118.circuits import mapped_names, station_circuits
from gridcls.readers.c37118.configuration import Phasor

ABC = {"va": 0, "vb": 1, "vc": 2}
LINE = {"ia": 3, "ib": 4, "ic": 5}


def grouped(voltages, currents="", components="", **given):
    names = [(name, False) for name in voltages.split(",")] + [(n, True) for n in currents.split(",") if n]
    stated = components.split() or [""] * len(names)
    phasors = tuple(Phasor(*name, component, 1, 0) for name, component in zip(names, stated, strict=True))
    return station_circuits(phasors, mapped_names(Input(**given)))


@pytest.mark.parametrize(
    ("voltages", "currents", "circuits", "left_out"),
    [
        ("VA P,VB P,VC P", "IA P,IB P,IC P,IN P", [ABC | LINE], ["IN P"]),
        ("V PHA,V PHB,V PHC", "I PHA,I PHB,I PHC", [ABC | LINE], []),
        ("PHASOR CH 1:VA,PHASOR CH 2:VB,PHASOR CH 3:VC", "", [ABC], []),
        ("VALPM,VBLPM,VCLPM,V1LPM", "I1WPM,I1XPM", [ABC | {"v1": 3, "i1": 4}, ABC | {"v1": 3, "i1": 5}], []),
        ("L1,L2,L3", "C1,C2,C3", [ABC | LINE], []),
        ("V1,V2,V0", "I1,I2", [{"v1": 0, "i1": 3}], ["V2", "V0", "I2"]),
        ("V+,V-", "IPOS,INEG", [{"v1": 0, "i1": 2}], ["V-", "INEG"]),
        ("VA,VB,VC", "IA,IB,IC,IA,IB,IC", [ABC | LINE, ABC | {"ia": 6, "ib": 7, "ic": 8}], []),
        ("PHS 1,PHS 2,PHS 3", "PHS 4,PHS 5,PHS 6,PHS 7", [ABC | LINE], ["PHS 7"]),
        (",,", "", [ABC], []),
        ("NORTH BUS", "LINE 1,LINE 2,LINE 3", [{"v1": 0, "i1": at} for at in (1, 2, 3)], []),
        ("EAST,WEST", "", [{"v1": 0}, {"v1": 1}], []),
    ],
)
def test_phasors_are_grouped_by_their_names_and_none_goes_unsaid(voltages, currents, circuits, left_out):
    found = grouped(voltages, currents)
    assert (list(found.circuits.values()), found.left_out) == (circuits, left_out)


def test_stated_components_outrank_names_unless_they_are_all_zero():
    found = grouped("one,two,three,four,five", components="a c b negative positive")
    assert set(found.circuits[""].items()) >= {("va", 0), ("vc", 1), ("vb", 2)}
    assert (found.left_out, found.guessed) == (["four"], [])
    assert grouped("VA,VB,VC", components="zero zero zero").circuits == {"": ABC}


def test_a_guess_is_said_and_the_config_can_overrule_it():
    names = "PHS 1,PHS 2,PHS 3", "PHS 4,PHS 5"
    assert grouped(*names).guessed[:2] == ["PHS 1 is va", "PHS 2 is vb"]
    found = grouped(*names, channels={"v1_mag": "PHS 2"}, circuits={"OAK": {"i1_mag": "PHS 5"}})
    assert found == ({"": {"v1": 1}, "OAK": {"i1": 4, "v1": 1}}, ["PHS 1", "PHS 3", "PHS 4"], [])


def test_a_mapping_that_agrees_with_the_names_takes_nothing_away():
    assert grouped("VA,VB,VC", "IA,IB,IC", channels={"va_mag": "VA"}).circuits == {"": ABC | LINE}
