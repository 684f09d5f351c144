import numpy as np
import pyarrow as pa
import pytest

from tests.readers.samples import arrow, decode, messages, settings, spelt, stamps

TIMES = stamps(4, 50).tolist()
NAMES = pa.array(["ELM", "a name of over twelve bytes"] * 2, pa.string_view())


@pytest.mark.parametrize("names", [NAMES, pa.DictionaryArray.from_arrays(pa.array([0, 1, 0, 1]), NAMES[:2])])
def test_half_floats_and_string_views_are_read(names):
    columns = {
        "source": names,
        "time": pa.array(map(spelt, TIMES), pa.string_view()),
        "va_mag": pa.array(np.array([1, 2, 3, 4], np.float16), mask=np.arange(4) == 2),
        "freq": np.full(4, 50, np.float16),
    }
    found, failures = decode(messages([arrow(columns), arrow(columns)]), settings(rate=50))
    assert (list(found), failures) == (NAMES[:2].to_pylist(), [])
    assert found["ELM"][0].tolist() == TIMES[::2] * 2
    np.testing.assert_array_equal(found["ELM"][1], [[1, 50], [np.nan, 50]] * 2)


def test_views_of_one_huge_string_are_refused_unread():
    rows, one = 50_000, pa.array(["a" * 2**22], pa.string_view()).buffers()
    names = pa.Array.from_buffers(
        pa.string_view(), rows, [None, pa.py_buffer(one[1].to_pybytes()[:16] * rows), one[2]]
    )
    message = arrow({"source": names, "time": stamps(rows), "freq": np.full(rows, 60.0)})
    assert decode(messages([message]), settings()) == ({}, ["bad_source"])
