"""Which rank trains which block when, and which partitions move. Pure functions of the counts.

Within a round the ranks' blocks share no rows, so no gradient ever travels. A sweep trains every block once, and
ends with every partition back where it began.
"""

from itertools import product
from typing import NamedTuple


class Slot(NamedTuple):
    """One partition of one table."""

    table: str
    partition: int


class Block(NamedTuple):
    source: Slot
    target: Slot


class Move(NamedTuple):
    slot: Slot
    sender: int
    receiver: int


class Round(NamedTuple):
    blocks: list[list[Block]]  # by rank
    moves: list[Move]  # started once the blocks are done


class Schedule(NamedTuple):
    homes: dict[Slot, int]  # the rank that holds each slot between sweeps
    rounds: list[Round]

    def blocks_of(self, rank: int) -> list[Block]:
        return [block for round_ in self.rounds for block in round_.blocks[rank]]


def ring(sources: str, targets: str, num_partitions: int, num_ranks: int) -> Schedule:
    """Source partitions stay put, and target partitions go round the ranks, as in GraphVite.

    With several partitions to a rank, the one that it has just finished travels while it trains the next.
    """
    ranks = range(num_ranks)
    homes = {Slot(table, each): each % num_ranks for table in (sources, targets) for each in range(num_partitions)}
    rounds = []
    for turn, first in product(ranks, range(0, num_partitions, num_ranks)):
        held = [Slot(targets, first + (rank + turn) % num_ranks) for rank in ranks]
        blocks = [
            [Block(Slot(sources, own), held[rank]) for own in range(rank, num_partitions, num_ranks)] for rank in ranks
        ]
        moves = [Move(held[rank], rank, (rank - 1) % num_ranks) for rank in ranks if num_ranks > 1]
        rounds.append(Round(blocks, moves))
    return Schedule(homes, rounds)


def tournament(table: str, num_partitions: int, num_ranks: int) -> Schedule:
    """With one table, both ends of a block move: teams of partitions meet in pairs, as in a round robin."""
    if num_ranks == 1:
        return ring(table, table, num_partitions, 1)
    num_teams = 2 * num_ranks
    teams = [[Slot(table, each) for each in range(team, num_partitions, num_teams)] for team in range(num_teams)]

    def holders(turn: int) -> dict[Slot, int]:
        # The last team sits still, and the others rotate past it. Opposite seats meet.
        seats = [(team + turn) % (num_teams - 1) for team in range(num_teams - 1)] + [0]
        return {slot: min(seat, num_teams - 1 - seat) for seat, team in zip(seats, teams, strict=True) for slot in team}

    rounds = []
    for turn in range(num_teams - 1):
        now, then = holders(turn), holders(turn + 1)
        blocks = []
        for rank in range(num_ranks):
            one, other = (team for team in teams if now[team[0]] == rank)
            pairings = [(one, other), (other, one), *([(one, one), (other, other)] if turn == 0 else [])]
            blocks.append([Block(source, target) for left, right in pairings for target in right for source in left])
        rounds.append(Round(blocks, [Move(slot, now[slot], then[slot]) for slot in now if now[slot] != then[slot]]))
    return Schedule(holders(0), rounds)
