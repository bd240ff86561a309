"""Whole numbers as IDs, in the spellings that they get on their way through other tools."""

import pyarrow as pa
import pyarrow.compute as pc

_INTEGER = r"^[-+]?0*\d{1,19}$"  # with no more digits than an int64, which it may still exceed
_FLOAT = r"^(?P<whole>[-+]?\d+)(?:\.(?P<fraction>\d*))?(?:[eE](?P<exponent>[-+]?\d{1,3}))?$"
_EXACT_FLOATS = 2.0**53  # from here on, a float cannot tell an integer from the next


def parse_integers(texts: pa.Array) -> pa.Array:
    """Return int64, with null for what is no integer. `07`, `7.0` and `7.000e+00` are 7."""
    if pc.all(pc.and_(pc.ascii_is_decimal(texts), pc.less(pc.binary_length(texts), 19)), min_count=0).as_py():
        return texts.cast(pa.int64())
    plain = pc.match_substring_regex(texts, _INTEGER)
    numbers = pc.if_else(plain, texts, None).cast(pa.decimal128(20))
    fits = pc.and_(pc.greater_equal(numbers, -(2**63)), pc.less_equal(numbers, 2**63 - 1))
    return pc.coalesce(pc.if_else(fits, numbers, None).cast(pa.int64()), parse_floats(pc.if_else(plain, None, texts)))


def parse_floats(texts: pa.Array) -> pa.Array:
    """Return the whole numbers that are written as floats with all their digits, and null for the rest."""
    values, complete = _as_floats(texts)
    return pc.if_else(complete, values, None).cast(pa.int64())


def is_rounded(texts: pa.Array) -> pa.Array:
    """Whether each is a whole number that may have lost digits as a float, as `4.00638E+12` has."""
    # Where the decimal mark is a comma, Excel writes `4,00638E+12`.
    values, complete = _as_floats(pc.replace_substring_regex(texts, r"^(\d),(\d+E\+)", r"\1.\2"))
    return pc.and_not(values.is_valid(), complete.fill_null(False))


def _as_floats(texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The value of each float that is whole, and whether its last digit is known."""
    texts = pc.if_else(pc.ascii_is_decimal(pc.ascii_ltrim(texts, "+-")), None, texts)
    parts = pc.extract_regex(texts, _FLOAT)
    values = pc.if_else(parts.is_valid(), pc.ascii_ltrim(texts, "+"), None).cast(pa.float64())
    fraction = pc.struct_field(parts, "fraction")
    exponent = pc.ascii_lpad(pc.ascii_ltrim(pc.struct_field(parts, "exponent"), "+"), 1, "0").cast(pa.int32())
    # A long decimal such as 1234567890.123456789 must not pass for whole just because a float cannot hold it.
    whole = pc.less_equal(pc.binary_length(pc.ascii_rtrim(fraction, "0")), pc.max_element_wise(exponent, 0))
    values = pc.if_else(pc.and_(whole, pc.equal(values, pc.floor(values))), values, None)
    return values, pc.and_(
        pc.greater_equal(pc.binary_length(fraction), exponent), pc.less(pc.abs(values), _EXACT_FLOATS)
    )
