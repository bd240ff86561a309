"""The pure parts of training: schedules, layouts, pools of negatives, and choosing a network."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphmill.errors import InputError
from graphmill.models.skipgram.deepwalk import DeepWalk
from graphmill.models.skipgram.line import Line
from graphmill.store.outputs import NodeType
from graphmill.train.distributed.network import HostNetwork, Interface, choose_interfaces
from graphmill.train.skipgram.layout import plan_layout, require_host_memory
from graphmill.train.skipgram.negatives import alias_table, pools_of
from graphmill.train.skipgram.schedule import ring, tournament
from graphmill.walks.sampling import ALIAS_SCALE

DEEPWALK = DeepWalk(algorithm="deepwalk")


@given(st.integers(1, 8), st.integers(1, 3), st.booleans())
def test_a_sweep_trains_every_block_once_where_its_partitions_are(num_ranks, multiple, one_table):
    count = num_ranks * multiple * (1 + one_table)
    schedule = tournament("t", count, num_ranks) if one_table else ring("s", "t", count, num_ranks)
    holders, trained = dict(schedule.homes), Counter()
    for round_ in schedule.rounds:
        assert len({len(blocks) for blocks in round_.blocks}) == 1
        assert len(set(Counter(holders.values()).values())) == 1
        for rank, blocks in enumerate(round_.blocks):
            assert all(holders[slot] == rank for block in blocks for slot in block)
            trained.update((source.partition, target.partition) for source, target in blocks)
        for slot, sender, receiver in round_.moves:
            assert holders[slot] == sender != receiver
            holders[slot] = receiver
    assert trained == dict.fromkeys(product(range(count), repeat=2), 1)
    assert holders == schedule.homes


@pytest.mark.parametrize(("gigabytes", "streamed"), [(32, False), (16, True), (2, True)])
def test_a_large_table_plans_onto_one_card(gigabytes, streamed):
    usable = int(0.9 * gigabytes * 1e9)
    layout = plan_layout(DEEPWALK, 13_806_619, 1e10, 1, 1, usable, on_gpu=True)
    assert layout.streamed == streamed
    assert 2 * 13_806_619 * 512 / layout.num_partitions < layout.device_bytes <= usable


@pytest.mark.parametrize("gigabytes", [14, 7, 3])
def test_a_streamed_sweep_has_pairs_enough_to_pay_for_its_copies(gigabytes):
    nodes, tables = 13_806_619, 2 * 13_806_619 * 532
    layout = plan_layout(DEEPWALK, nodes, 2200 * nodes, 1, 1, gigabytes * 10**9, on_gpu=True)
    copied = (layout.num_partitions + 1) * tables
    assert copied / layout.sweep_pairs < 250  # bytes for each pair
    assert layout.host_bytes <= 1.5 * tables


@pytest.mark.parametrize("ranks", [1, 2, 16, 64])
def test_any_number_of_cpu_ranks_needs_at_most_twice_the_tables(ranks):
    assert ranks * plan_layout(DEEPWALK, 10**7, 1e11, ranks, 1, None, False).host_bytes <= 2 * (2 * 10**7 * 532)


def test_a_table_that_cannot_fit_says_what_it_needs():
    with pytest.raises(
        InputError, match=r"(?s)13,806,619 nodes x 128 need at least 4\d\d\.\d MB .* 100.0 MB is free.*Lower dim"
    ):
        plan_layout(DEEPWALK, 13_806_619, 1e10, 1, 1, 100_000_000, on_gpu=True)
    with pytest.raises(InputError, match=r"need 2\.1 TB of memory on this host"):
        require_host_memory(DEEPWALK, 2 * 10**9, plan_layout(DEEPWALK, 2 * 10**9, 1e10, 1, 1, None, False), 1)


@given(st.integers(2, 8), st.sampled_from([1, 2, "both"]), st.integers(60, 2000), st.booleans())
def test_every_layout_has_a_schedule(num_ranks, order, megabytes, on_gpu):
    model = Line(algorithm="line", order=order)
    layout = plan_layout(model, 10**6, 1e9, num_ranks, 1, megabytes * 10**6, on_gpu)
    assert layout.num_partitions % (num_ranks * (1 if order == 2 else 2)) == 0


def test_negatives_are_of_the_targets_type_unless_it_has_too_few():
    types = [
        NodeType(name=name, first_row=first, count=count, integer=True, parts=[])
        for name, first, count in (("a", 0, 41), ("b", 41, 4), ("c", 45, 30))
    ]
    frequencies = np.arange(37)  # partition 1 of 2 has 20 rows of a, 2 of b and 15 of c
    pools = pools_of(types, 1, 2)
    table = alias_table(pools, frequencies)
    for pool, rows in zip(pools, (range(20), range(37), range(22, 37)), strict=True):
        kept, others = table[pool.start : pool.stop, 0] / ALIAS_SCALE, table[pool.start : pool.stop, 1]
        shares = np.bincount(pool.first_row + np.arange(len(kept)), kept, 37) + np.bincount(others, 1 - kept, 37)
        expected = np.isin(frequencies, rows) * frequencies**0.75
        np.testing.assert_allclose(shares / shares.sum(), expected / expected.sum(), atol=1e-7)


def test_hosts_choose_a_subnet_that_they_share():
    def host(name, **addresses):
        interfaces = {"lo": "127.0.0.1/8", "docker0": "172.17.0.1/16", **addresses}
        return HostNetwork(
            hostname=name, interfaces=[Interface(name=key, address=each) for key, each in interfaces.items()]
        )

    def chosen(*hosts):
        return [interface.name for interface in choose_interfaces(list(hosts))]

    first, second = host("a", admin="192.0.2.1/24", fast="198.51.100.1/24"), host("b", eth0="198.51.100.2/24")
    assert chosen(first, second) == ["fast", "eth0"]
    assert chosen(first, first) == ["lo", "lo"]
    assert chosen(first, host("c", routed="203.0.113.1/24")) == ["admin", "routed"]
    with pytest.raises(InputError, match=r"host 1 \(d\) has no IPv4 address"):
        chosen(first, host("d"))
