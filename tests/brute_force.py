"""Rules as sets of values, and the list that they allow, one entry at a time."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
from scipy import sparse

from graphmill.ranking.lists.from_catalogue import make_caps
from graphmill.ranking.lists.rules import Rules


def as_rows(values):
    """From one value for each node, or -1, to the sparse rows that rules have."""
    return sparse.csr_array((np.asarray(values)[:, None] == np.arange(50)).astype(np.float32))


def plain_rules(allowed, caps, groups):
    """Where each node has at most one value."""
    by_type = [as_rows(each) for each in groups] if groups else [None, None]
    return Rules(allowed, make_caps([(as_rows(values), most) for values, most in caps], allowed), *by_type)


def random_rules(random, num_owners, num_targets):
    """Returns the rules, and their caps as tables of truths."""

    def values(count, most):
        first = np.minimum(random.geometric(0.6, count), most) - 1 - (random.random(count) < 0.1)
        return (first[:, None] == np.arange(most)) | (random.random((count, most)) < random.choice([0, 0.15]))

    def rows(table):
        return sparse.csr_array(table.astype(np.float32))

    allowed = random.random(num_targets) < 0.7 if random.random() < 0.5 else None
    caps = [(values(num_targets, 6), int(random.integers(1, 3))) for _ in range(random.integers(3))]
    groups = [rows(values(count, 3)) for count in (num_owners, num_targets)] if random.random() < 0.4 else [None, None]
    factors = np.array([1, 1, 1.7320508, 0.31622776], np.float32)  # with which no two scores become equal
    boosts = random.choice(factors, num_targets) if random.random() < 0.4 else None
    pins = random.permutation(num_targets)[: random.choice([0, 0, 3])]
    return Rules(
        allowed, make_caps([(rows(table), most) for table, most in caps], allowed), *groups, boosts, pins
    ), caps


def greedy(order, rules, caps, owner, k):
    taken, counts = [], [Counter() for _ in caps]
    for item in order:
        own = [np.flatnonzero(table[item]).tolist() for table, _ in caps]
        full = any(
            count[value] >= most for (_, most), count, its in zip(caps, counts, own, strict=True) for value in its
        )
        apart = (
            rules.target_groups is not None and not (rules.owner_groups[[owner]] @ rules.target_groups[[item]].T).nnz
        )
        if not (full or apart or item in taken or len(taken) == k) and (rules.allowed is None or rules.allowed[item]):
            taken.append(item)
            for count, its in zip(counts, own, strict=True):
                count.update(its)
    return taken


def table_scorer(scores, convert=np.array):
    """It counts the cells that it is asked for."""

    def score(rows, columns):
        scorer.cells += len(rows) * len(columns)
        return convert(scores[rows.indices][:, columns.indices])

    scorer = SimpleNamespace(score=score, cells=0)
    return scorer
