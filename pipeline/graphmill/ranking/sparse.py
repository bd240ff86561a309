"""The largest entries of each row of a sparse matrix."""

import numpy as np
from scipy import sparse


def keep_largest(matrix: sparse.csr_array, k: int) -> sparse.csr_array:
    """Drop, in place, the zeros and all but the `k` largest entries of each row. A lower column wins a tie."""
    matrix.eliminate_zeros()
    for row in np.flatnonzero(np.diff(matrix.indptr) > k):
        span = slice(matrix.indptr[row], matrix.indptr[row + 1])
        values, columns = matrix.data[span], matrix.indices[span]
        values[values < np.partition(values, -k)[-k]] = 0
        left = np.flatnonzero(values)
        values[left[np.lexsort((columns[left], -values[left]))[k:]]] = 0
    matrix.eliminate_zeros()
    return matrix.copy()  # which lets go of the memory
