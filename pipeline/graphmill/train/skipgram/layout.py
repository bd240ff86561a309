"""How a model's tables are cut to fit the ranks' memory. Imports no torch."""

import math
from dataclasses import dataclass

from graphmill.errors import InputError
from graphmill.runtime.usage import format_bytes, usable_memory
from graphmill.train.settings.skipgram import SkipGramSettings

MAX_PARTITIONS_PER_RANK = 32
# A pair with its bucket and sort order while it is made, and its negatives afterwards.
BYTES_PER_PAIR = 64

# A pair that waits in host memory, with its share of two sweeps' samples.
_WAITING_BYTES_FROM_WALKS, _WAITING_BYTES_FROM_EDGES = 12, 25

_MIN_SWEEPS = 10  # quality falls below this
_USUAL_SWEEPS = 32  # where they come cheap, more keep the learning rate's steps small
_PAIRS_PER_THREAD = 1 << 20


def pairs_per_walk(window: int | None, length: int) -> float:
    """The expected number, for a walk that meets no dead end. Each node's reach is 1 to `window`, evenly."""
    if not window:
        return 1
    gaps = range(1, min(window, length - 1) + 1)
    return sum(2 * (length - gap) * (window - gap + 1) / window for gap in gaps)


@dataclass(frozen=True)
class Layout:
    num_partitions: int
    streamed: bool  # the tables live in host memory, and a block's two partitions visit the device
    batch_pairs: int  # how many a rank makes at a time
    num_batches: int  # in a sweep
    host_bytes: int  # for each rank
    device_bytes: int

    @property
    def sweep_pairs(self) -> int:
        return self.batch_pairs * self.num_batches

    @property
    def waiting_pairs(self) -> int:
        """The room in host memory for a sweep of several batches, whose size varies a little."""
        return 0 if self.num_batches == 1 else int(1.05 * self.sweep_pairs)


def plan_layout(
    model: SkipGramSettings,
    num_nodes: int,
    total_pairs: float,
    num_ranks: int,
    threads: int,
    device_memory: int | None,
    on_gpu: bool,
) -> Layout:
    """Use the fewest partitions that fit `device_memory`, which is for one rank. None is no limit."""
    components = model.components
    one_table = any(component.sources == component.targets for component in components)
    row_bytes = max(4 * component.width + 20 for component in components)  # with its factor and alias entries
    share = sum(len(component.tables) for component in components) * row_bytes * num_nodes / num_ranks
    # A tournament needs two teams on each rank, and a GPU needs a partition to train while another travels.
    unit = 2 if num_ranks > 1 and (one_table or on_gpu) else 1
    pair_bytes = BYTES_PER_PAIR if on_gpu else BYTES_PER_PAIR // 2  # the CPU sorts without an order to keep
    waiting_bytes = _WAITING_BYTES_FROM_WALKS if model.context_window else _WAITING_BYTES_FROM_EDGES
    # In proportion to the rank's tables, so that more ranks on a host take no more of its memory.
    for_samples = device_memory // 4 if device_memory else int(max(share / 2, threads * _PAIRS_PER_THREAD * pair_bytes))

    def layout(per_rank: int, streamed: bool) -> Layout:
        partition = row_bytes * math.ceil(num_nodes / num_ranks / per_rank)
        in_flight = partition * (per_rank if one_table else 1) * (num_ranks > 1)
        mine = int(total_pairs / num_ranks)
        pairs = min((1 << 25) if on_gpu else threads * _PAIRS_PER_THREAD, mine // _USUAL_SWEEPS)
        if num_ranks > 1 or streamed:
            # A sweep moves whole tables, so it must hold enough pairs to pay for that.
            pairs = max(pairs, min(4 * num_nodes * (per_rank if streamed else 1), mine // _MIN_SWEEPS))
        pairs = max(1, min(pairs, for_samples // pair_bytes))
        # Every block of a sweep is copied to the card and back. The card has room for too few pairs to pay for that.
        batches = max(1, min(int(share / 2 / waiting_bytes), mine // _MIN_SWEEPS) // pairs) if streamed else 1
        tables, waiting = int(share + in_flight), batches * pairs * waiting_bytes * (batches > 1)
        device = pairs * pair_bytes + (2 * partition if streamed else tables)
        host = tables * streamed + waiting + device * (not on_gpu)
        return Layout(per_rank * num_ranks, streamed, pairs, batches, host, device)

    options = [
        layout(unit, False),
        *(layout(each, True) for each in range(2, MAX_PARTITIONS_PER_RANK + 1, unit)),
    ]
    for option in options:
        if device_memory is None or option.device_bytes <= device_memory:
            return option
    raise InputError(
        f"{num_nodes:,} nodes x {model.dim} need at least {format_bytes(options[-1].device_bytes)} on each device, "
        f"even when streamed from host memory, and {format_bytes(device_memory or 0)} is free.\n"
        "Lower dim, add cards or hosts, raise train.memory_gb if it is set, or use train.device: cpu."
    )


def require_host_memory(model: SkipGramSettings, num_nodes: int, layout: Layout, ranks_on_host: int) -> None:
    needed, present = layout.host_bytes * ranks_on_host, usable_memory()
    if needed > present:
        raise InputError(
            f"{num_nodes:,} nodes x {model.dim} need {format_bytes(needed)} of memory on this host, "
            f"which has {format_bytes(present)}.\nLower dim, or spread the tables with train.hosts."
        )
