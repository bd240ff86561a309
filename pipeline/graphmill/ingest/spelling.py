"""When two IDs that differ as text are probably one ID, spelt by two tools."""

import re
import unicodedata
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.runtime.arrays import Array
from graphmill.runtime.hashing import hash_text

_WRAPPED = re.compile(r"""[bu=]?(['"])(.*)\1|[{(\[<](.*)[})\]>]|'(\d+)""")
GROUPED_NUMBER = re.compile(r"\d{1,3}([,. '_])\d{3}(\1\d{3})*")
_NUMBER = re.compile(r"\+?0*(\d+?)(\.0*)?")
_EXPONENT = re.compile(r"\d(\.\d+)?e\+\d\d")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_INVISIBLE = " \t\u200b\u200e\u200f\ufeff"


def plain_spelling(id: str) -> str:
    """The ID without regard to letter case, Unicode form, wrapping, or how a number or a UUID is written."""
    text = unicodedata.normalize("NFKC", id).lower().strip(_INVISIBLE)
    while wrapped := _WRAPPED.fullmatch(text):
        text = wrapped[wrapped.lastindex or 0]
    if GROUPED_NUMBER.fullmatch(text):
        text = re.sub(r"\D", "", text)
    if _EXPONENT.fullmatch(text):
        text = f"{Decimal(text):f}"
    if number := _NUMBER.fullmatch(text):
        return number[1]
    return text.replace("-", "") if _UUID.fullmatch(text) else text


def spelling_hashes(ids: pa.Array) -> Array:
    """A hash that the usual spellings of an ID share. It is quick, and a few other IDs may share it too."""
    ids = ids.cast(pa.large_string())
    if not len(ids):
        return np.empty(0, np.uint64)
    text = ids.buffers()[2].to_pybytes()  # one search of all the bytes spares most batches most steps
    if not text.isascii():
        ids = pc.utf8_trim(pc.utf8_lower(pc.utf8_normalize(ids, "NFKC")), _INVISIBLE)
        text = ids.buffers()[2].to_pybytes()
    ids = pc.ascii_lower(ids)
    if b"+" in text and pc.any(has_exponent := pc.match_substring(ids, "e+")).as_py():
        plain = pa.array(map(plain_spelling, ids.filter(has_exponent).to_pylist()), ids.type)
        ids = pc.replace_with_mask(ids, has_exponent, plain)
    if b"-" in text:
        ids = pc.replace_substring(ids, "-", "")
    return hash_text(pc.ascii_trim(ids, "+0.{}()[]<>='\" \t"))


class IdSet:
    """Many IDs, which can be looked for in a batch at a cost that follows the batch."""

    def __init__(self, ids: pa.Array) -> None:
        self.ids = ids
        plain = pa.array(map(plain_spelling, ids.to_pylist()), pa.string())
        hashes = np.concatenate([spelling_hashes(ids), spelling_hashes(plain)])
        order = np.argsort(hashes)
        self._hashes, self._places = hashes[order], order % max(len(ids), 1)

    def __len__(self) -> int:
        return len(self.ids)

    def find(self, ids: pa.Array, hashes: Array) -> dict[str, str]:
        """Each of these text IDs that the set has in some spelling, with that spelling. Its own is preferred."""
        if not len(self):
            return {}
        places = np.searchsorted(self._hashes, hashes).clip(max=len(self._hashes) - 1)
        suspects = ids.filter(self._hashes[places] == hashes).unique()
        suspect_hashes, found = spelling_hashes(suspects), {}
        starts, stops = (np.searchsorted(self._hashes, suspect_hashes, side) for side in ("left", "right"))
        for suspect, start, stop in zip(suspects.to_pylist(), starts, stops, strict=True):
            listed = [self.ids[int(place)].as_py() for place in self._places[start:stop]]
            if suspect in listed:
                found[suspect] = suspect
            elif alike := [each for each in listed if plain_spelling(each) == plain_spelling(suspect)]:
                found[suspect] = alike[0]
        return found
