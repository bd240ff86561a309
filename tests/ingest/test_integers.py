import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphmill.ingest.read.integers import is_rounded, parse_integers

SPELLINGS = {
    "7": 7,
    "007": 7,
    "+7": 7,
    "-7": -7,
    "0" * 30 + "7": 7,
    str(2**63 - 1): 2**63 - 1,
    str(-(2**63)): -(2**63),
    "12001.0": 12001,
    "12001.": 12001,
    "-3.00": -3,
    "5.000000000000000000e+00": 5,
    "1.2001E4": 12001,
    "0E-10": 0,
    **dict.fromkeys(["", "x", "0x1F", "1_000", "7.5", "1e-1", "nan", "inf", "--7", "+-7.0", "٣", str(2**63)]),
    "1234567890.000000001": None,
}
ROUNDED = ["4.00638E+12", "1e+05", "9007199254740992.0", "1.234567890123456768e+18"]


@pytest.mark.parametrize("texts", [list(SPELLINGS), *([text] for text in SPELLINGS)], ids=lambda texts: texts[-1])
def test_an_integer_has_many_spellings(texts):
    assert parse_integers(pa.array([*texts, None])).to_pylist() == [*map(SPELLINGS.get, texts), None]
    assert not any(is_rounded(pa.array(texts)).to_pylist())


def test_a_float_that_may_have_lost_digits_is_no_integer():
    assert parse_integers(pa.array(ROUNDED)).null_count == len(ROUNDED)
    assert all(is_rounded(pa.array(ROUNDED)).to_pylist())


@given(st.integers(-(2**63), 2**63 - 1), st.sampled_from(["{!r}", "{:.18e}", "{:.5E}", "{:g}", "{:.2f}"]))
def test_a_number_that_went_through_a_float_is_itself_or_nothing(number, form):
    assert parse_integers(pa.array([form.format(float(number))]))[0].as_py() in (number, None)


@given(st.text("01.eE+- x", max_size=8))
def test_no_text_is_an_error(text):
    parsed = parse_integers(pa.array([text]))[0].as_py()
    assert parsed is None or parsed == float(text)
