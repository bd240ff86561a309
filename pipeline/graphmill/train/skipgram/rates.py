"""Each row's learning rate, as a multiple of the model's.

At one rate for all, a row that is seldom met is still near its random start when training ends. Adagrad cures that
too, but it also slows the frequent rows, which costs accuracy in node classification. The walks are counted before
training, so these factors are fixed, and a checkpoint or a warm start has no optimiser state to keep.
"""

import numpy as np

from graphmill.kernels.sampling import Array

ENOUGH_PAIRS = 2400  # a row that is in so many over a whole training gains nothing from a higher rate
MAX_FACTOR = 5.0
MAX_RAISED_RATE = 0.2  # steps above this overshoot, so a high `learning_rate` leaves less room


def rate_factors(pairs: Array, learning_rate: float) -> Array:
    """From how many pairs each row is in."""
    most = np.clip(MAX_RAISED_RATE / learning_rate, 1, MAX_FACTOR)
    factors: Array = np.clip(ENOUGH_PAIRS / np.maximum(pairs, 1), 1, most).astype(np.float32)
    return factors
