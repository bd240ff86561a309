"""Each item's nearest by content, in a time that grows with the number of items and not with its square.

A small catalogue is searched exactly. A large one is sorted several times, each time so that items which are alike
tend to be close, and an item is compared only with those in its block of each order.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy import sparse

from graphmill.models.recommenders.content.vectors import Vectors
from graphmill.ranking.similarity import MAX_THREADS
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import rows_of
from graphmill.runtime.usage import usable_cores

_MAX_EXACT_PAIRS = 1e9
_BLOCK = 512  # targets
_TREES, _TOKEN_ORDERS = 3, 3  # each tree gives one order of its own, and breaks the ties of so many by token
_BRANCHES = 16
_PAIRS_AT_ONCE = 1 << 21
_JITTER = 1e-5  # breaks ties at random, or the same few items would be the nearest of all their equals


def nearest(vectors: Vectors, sources: Array, targets: Array, k: int, seed: int) -> sparse.csr_array:
    """Items by items. The row of each of `sources` has its `k` highest positive products with other `targets`."""
    num_items, random = len(vectors.numbers), np.random.default_rng(seed)
    products, neighbors = np.zeros((num_items, k), np.float32), np.zeros((num_items, k), np.int32)

    def compare(jitter: Array, block: tuple[Array, Array]) -> None:
        rows, columns = block
        found = vectors.at(rows).with_all(vectors.at(columns))
        found *= 1 - np.resize(jitter, found.shape)
        # An item is not its own neighbour, and one that an earlier order has found is not taken twice.
        known = np.column_stack([rows, np.where(products[rows] > 0, neighbors[rows], -1)])
        places = np.searchsorted(columns, known).clip(max=len(columns) - 1)
        is_here = columns[places] == known
        found[np.nonzero(is_here)[0], places[is_here]] = 0

        found = np.hstack([products[rows], found])
        best = np.argpartition(found, -k, axis=1)[:, -k:]
        kept = np.take_along_axis(neighbors[rows], best.clip(max=k - 1), 1)
        neighbors[rows] = np.where(best < k, kept, columns[(best - k).clip(0)])
        products[rows] = np.take_along_axis(found, best, 1)

    is_exact = len(sources) * len(targets) <= _MAX_EXACT_PAIRS or len(targets) <= _BLOCK * _TREES * _TOKEN_ORDERS
    with ThreadPoolExecutor(min(usable_cores(), MAX_THREADS)) as pool:
        for places in [np.arange(num_items)] if is_exact else _orders(vectors, random):
            blocks = _blocks(places, sources, targets, len(targets) if is_exact else _BLOCK)
            list(pool.map(partial(compare, _JITTER * random.random(100_003, np.float32)), blocks))
    is_kept = products > 0
    indptr = np.append(0, is_kept.sum(1).cumsum()).astype(sparse.get_index_dtype(maxval=products.size))
    return sparse.csr_array((products[is_kept], neighbors[is_kept], indptr), (num_items, num_items))


def _blocks(places: Array, sources: Array, targets: Array, size: int) -> Iterator[tuple[Array, Array]]:
    """Some sources, and the ascending targets that lie around them. `places` has each item's place in an order."""
    if not len(targets):
        return
    sources, targets = (each[np.argsort(places[each])] for each in (sources, targets))
    by_block = np.array_split(targets, len(targets) // size)
    cuts = np.searchsorted(places[sources], [places[each[0]] for each in by_block[1:]])
    for rows, columns in zip(np.split(sources, cuts), map(np.sort, by_block), strict=True):
        step = max(1, _PAIRS_AT_ONCE // len(columns))
        yield from ((rows[start : start + step], columns) for start in range(0, len(rows), step))


def _orders(vectors: Vectors, random: np.random.Generator) -> Iterator[Array]:
    """Each item's place. Trees bring together what shares numbers or common tokens, and a drawn token the rare ones."""
    for _ in range(_TREES):
        in_tree = np.argsort(_tree_order(vectors, random))
        yield in_tree
        for _ in range(_TOKEN_ORDERS if vectors.tokens.nnz else 0):
            yield np.argsort(np.lexsort((in_tree, _drawn_tokens(vectors.tokens, random))))


def _tree_order(vectors: Vectors, random: np.random.Generator) -> Array:
    """The items go to the nearest of a few random ones, and each group is split again until it fits half a block."""
    leaves, groups = [], [random.permutation(len(vectors.numbers))]
    while groups:
        group = groups.pop()
        if len(group) <= _BLOCK // 2:
            leaves.append(group)
            continue
        products = vectors.at(group).with_all(vectors.at(random.choice(group, _BRANCHES, replace=False)))
        branches = products.argmax(1)
        # A branch with most of the group is halved, which bounds the depth whatever the items.
        halves = (np.bincount(branches)[branches] > 0.9 * len(group)) * (np.arange(len(group)) % 2)
        branches = 2 * branches + halves
        groups += [group[branches == each] for each in np.unique(branches)]
    return np.concatenate(leaves)


def _drawn_tokens(tokens: sparse.csr_array, random: np.random.Generator) -> Array:
    """A weighted MinHash: two items draw the same token about as often as they are alike."""
    speeds = np.square(tokens.data) / random.exponential(size=tokens.shape[1])[tokens.indices]
    rows, fastest, drawn = rows_of(tokens), np.zeros(tokens.shape[0]), np.full(tokens.shape[0], -1)
    np.maximum.at(fastest, rows, speeds)
    has_won = speeds == fastest[rows]
    drawn[rows[has_won]] = tokens.indices[has_won]
    return drawn
