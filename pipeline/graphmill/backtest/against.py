"""The shop's own lists, which `--against` names: finding those of a date and of a list, and reading them."""

import datetime as dt
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.backtest.list_files import Wanted, read_list_file
from graphmill.backtest.logs import canonical
from graphmill.backtest.subjects import Subject
from graphmill.errors import InputError
from graphmill.ingest.read import Lister
from graphmill.runtime.arrays import pair_keys
from graphmill.store.inputs import InputFile
from graphmill.store.lists import all_lists, default_list_path
from graphmill.store.location import Location
from graphmill.store.manifest import VersionManifest
from graphmill.store.parts import indices_in

_LIST_FOLDER = re.compile(r"(.*)/([^/]+)/topk/([^/]+)/?")  # of a version, a model and a list


class ShopLists(NamedTuple):
    path: str
    owners: pa.Array  # null for the default list
    entries: pa.Array  # a list for each of them, best first, in which no entry comes twice
    repeats: int  # how many entries were dropped for that
    reading: str

    @property
    def longest(self) -> int:
        """Of the owners' own lists, if there are any."""
        lengths = pc.list_value_length(self.entries)
        return int(pc.max(lengths.filter(self.owners.is_valid())).as_py() or pc.max(lengths).as_py())

    def of(self, owners: pa.Array) -> pa.Array:
        """Each owner's list, or else the default list, or else null."""
        places = indices_in(owners, self.owners)
        places = np.where(places < 0, pc.index(self.owners.is_null(), True).as_py(), places)
        return self.entries.take(pa.array(places, mask=places < 0))


class Against:
    def __init__(self, pattern: str, subjects: list[Subject]) -> None:
        self._pattern, self._lister = pattern, Lister()
        self.is_daily = "{date}" in pattern
        # A file does not say what its IDs are, so it stands for one kind of list: the first that follows its relation.
        self._types = min(subjects, key=lambda each: each.backward).types

    def path(self, date: dt.date) -> str:
        return self._pattern.replace("{date}", str(date))

    def newest(self, date: dt.date, days_back: int = 0) -> dt.date:
        """The last date up to this one that has lists."""
        for day in (date - dt.timedelta(back) for back in range(1 + days_back * self.is_daily)):
            if self._lister.find(self.path(day)).files:
                return day
        earlier = f", nor for the {days_back} days before" if days_back and self.is_daily else ""
        raise InputError(
            f"--against: there is no file at {self.path(date)}{earlier}.\n"
            + ("Check the path, or replay fewer --days." if earlier else "Check the path.")
            + " {date} is the last day of data that the lists were made from." * self.is_daily
        )

    def find(self, date: dt.date, subject: Subject) -> str | None:
        """The path of the lists that stand beside this one. In a version, that is the list with its name."""
        path, has_types = self.path(date), subject.types == self._types
        manifests = [
            Location(file.url) for file in self._lister.find(path).files if file.url.endswith("/manifest.json")
        ]
        if not manifests:
            return path if has_types else None
        if len(manifests) > 1:
            raise InputError(f"--against: {path} holds more than a version.\nName one, as in versions/{date}.1.")
        lists = all_lists(VersionManifest.read(manifests[0]))
        alike = [each for each in lists if each == (subject.model, subject.name)]
        alike = alike or [each for each in lists if each[1] == subject.name] or lists * has_types
        if len(alike) == 1:
            return (manifests[0].parent / "/topk/".join(alike[0])).url
        if has_types:
            raise InputError(
                f"--against: it is unclear which list of {path} stands beside {subject.key}.\n"
                f"Name a list's folder in it: {', '.join(map('/topk/'.join, lists)) or 'it has none'}."
            )
        return None

    def read(self, path: str, wanted: Wanted, integer_types: set[str]) -> ShopLists:
        files = [read_list_file(file, wanted) for file in self._files(path)]
        rows = pa.concat_tables(file.entries for file in files)
        if not len(rows := rows.filter(rows["entry"].is_valid())):
            raise InputError(f"--against: {path} holds no lists.\nCheck the job that wrote it.")
        owners, entries = (
            pc.dictionary_encode(canonical(rows[column].combine_chunks(), kind in integer_types), "encode")
            for column, kind in zip(("owner", "entry"), wanted.types, strict=True)
        )
        # Sort the rows by owner and order. Of equal pairs, keep the first.
        groups = owners.indices.to_numpy()
        order = np.lexsort((rows["order"].to_numpy(), groups))
        _, firsts = np.unique(pair_keys(groups, entries.indices.to_numpy())[order], return_index=True)
        kept = order[np.sort(firsts)]
        offsets = np.searchsorted(groups[kept], np.arange(len(owners.dictionary) + 1)).astype(np.int32)
        lists = pa.ListArray.from_arrays(offsets, entries.take(kept).dictionary_decode())
        return ShopLists(path, owners.dictionary, lists, len(rows) - len(kept), files[0].reading)

    def _files(self, path: str) -> list[InputFile]:
        """With the default list, if the path is a list's folder in a version."""
        paths = [path]
        if in_version := _LIST_FOLDER.fullmatch(path):
            paths.append(f"{in_version[1]}/{default_list_path(in_version[2], in_version[3])}")
        if not (files := [file for each in paths for file in self._lister.find(each).files]):
            raise InputError(f"--against: there is no file at {path}.\nCheck the path.")
        return files
