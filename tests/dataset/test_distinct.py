import numpy as np
import pyarrow as pa
import pytest

from graphmill.dataset import ids as node_ids
from graphmill.runtime.arrays import first_equals, number_groups, stable_order


@pytest.mark.parametrize("count", [0, 1, 2, 1000])
@pytest.mark.parametrize("bits", [0, 3, 53, 55, 64])
def test_keys_of_any_width_are_ordered_and_grouped(count, bits):
    random = np.random.default_rng(bits)
    values = random.integers(2**bits, size=300, dtype=np.uint64)
    keys = random.choice(np.concatenate([values, values ^ np.uint64(1), values ^ np.uint64(2**bits >> 1)]), count)
    assert stable_order(keys).tolist() == np.argsort(keys, kind="stable").tolist()
    distinct = list(dict.fromkeys(keys.tolist()))
    numbers, firsts = number_groups(first_equals(keys))
    assert numbers.tolist() == list(map(distinct.index, keys.tolist()))
    assert firsts.tolist() == list(map(keys.tolist().index, distinct))


@pytest.mark.parametrize("id_type", [pa.int64(), pa.large_string()])
@pytest.mark.parametrize("hash_bits", [0, 2, 64])
def test_nodes_that_share_a_hash_stay_apart(monkeypatch, id_type, hash_bits):
    real, kept = node_ids.hash_nodes, np.uint64(2**64 - 2 ** (64 - hash_bits))
    monkeypatch.setattr(node_ids, "hash_nodes", lambda *nodes: real(*nodes) & kept)
    random = np.random.default_rng(0)
    types, ids = random.integers(3, size=500, dtype=np.int16), pa.array(random.integers(-40, 40, 500)).cast(id_type)
    node_of, nodes = node_ids.distinct_nodes(types, ids)
    entries = list(zip(types.tolist(), ids.to_pylist(), strict=True))
    assert [(each["type"], each["id"]) for each in nodes.take(node_of).to_pylist()] == entries
    assert len(nodes) == len(set(entries))
