"""How the rows start, how fast each learns, and how long they may grow.

At one rate for all, a row that is seldom met is still near its random start when training ends. Adagrad cures that
too, but it also slows the frequent rows, which costs accuracy in node classification. The walks are counted before
training, so these factors are fixed, and a checkpoint or a warm start has no optimiser state to keep.
"""

import numpy as np

from graphmill.runtime.arrays import Array

ENOUGH_PAIRS = 4800  # a row that is in so many over a whole training gains nothing from a higher rate
ENOUGH_SHARE = 0.02  # of all pairs. Such a row of a tiny graph is met many times within one step, and would blow up
MAX_FACTOR = 8.0
MAX_RAISED_RATE = 0.2  # steps above this overshoot, so a high `learning_rate` leaves less room

_LONGEST_START = 1.5
_NODES_PER_DIMENSION = (100, 1000)  # from the shortest start to the longest
_CONTEXT_SHARES = (0.2, 0.5)  # likewise

_NEIGHBOURHOOD = 150  # about how many nodes the walks meet near one node
_FEWEST_NODES = 2000  # a smaller graph gets this one's limit, since its own would fall towards 0


def rate_factors(pairs: Array, learning_rate: float) -> Array:
    """From how many pairs each row is in."""
    most, enough = (
        np.clip(MAX_RAISED_RATE / learning_rate, 1, MAX_FACTOR),
        min(ENOUGH_PAIRS, ENOUGH_SHARE * pairs.sum()),
    )
    factors: Array = np.clip(enough / np.maximum(pairs, 1), 1, most).astype(np.float32)
    return factors


def start_length(num_nodes: int, dim: int) -> float:
    """The length of a walk model's random starting vectors, or 0 for word2vec's tiny ones.

    From a tiny start, SGD spends the dimensions on the largest communities, and a large graph then has none left to
    tell the nodes within one apart. Long starts are signatures that neighbours take up from each other, as in a random
    projection. A small graph has dimensions enough, and there they are only noise.
    """
    return float(np.interp(np.log(num_nodes / dim), np.log(_NODES_PER_DIMENSION), (0, _LONGEST_START)))


def max_length(num_nodes: int, dim: int, negatives: int) -> float:
    """The length past which a walk model's rows are clipped.

    In a sparse graph most pairs never meet, so their scores fall without end, and the rows grow by learning the chance
    of the walks. Two nodes of a neighbourhood meet `num_nodes / _NEIGHBOURHOOD` times as often as by chance, and rows
    need room to score the logarithm of that, with the negatives below. A long start needs room besides, or clipping
    would wear its signatures away, and links would get worse with every walk.
    """
    scores = np.log(negatives * max(num_nodes, _FEWEST_NODES) / _NEIGHBOURHOOD)
    return float(np.sqrt(scores)) + start_length(num_nodes, dim)


def context_share(num_nodes: int, dim: int) -> float:
    """How much of a walk model's context vector is added to its input vector, to make its embedding.

    It brings direct neighbours closer, most of all after a long start. Where neighbours are unlike each other, as
    words are, it costs accuracy on classes.
    """
    return round(float(np.interp(start_length(num_nodes, dim), (0, _LONGEST_START), _CONTEXT_SHARES)), 2)
