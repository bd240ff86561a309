"""`blend`'s validation split, with the scores of the config's other models on it.

Those models are trained a second time without the latest period. Otherwise they would only recall it.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy import sparse

from graphmill.dataset.clicks import Clicks
from graphmill.dataset.interactions import Histories, Interactions
from graphmill.dataset.log import Log
from graphmill.dataset.view import Dataset
from graphmill.models.recommenders.validation import MIN_USERS, Validation, hold_back
from graphmill.ranking.blocks import BLOCK, score
from graphmill.ranking.next_items import Recommender
from graphmill.ranking.scorers import Nodes, Scorer
from graphmill.ranking.stored import StoredModel
from graphmill.runtime.arrays import Array
from graphmill.store.splits import LATEST_SHARE

MAX_CLICKS = 30  # of a session's last
_MAX_USERS, _MAX_EXAMPLES = 10_000, 20_000
_SCORES_AT_ONCE = 1 << 25
_FREE_REPEATS = 5  # going back to an item is usual in a session, and the ranker must learn it

MemberScores = Callable[[slice], list[Any]]


def block_size(num_items: int) -> int:
    """How many users to score at a time with a member that scores every item."""
    return int(np.clip(_SCORES_AT_ONCE // max(num_items, 1), 32, BLOCK))


def finite(scores: Array) -> Array:
    """Where a member has no score, it gives the lowest of the row."""
    lowest = scores.min(1, keepdims=True, where=(known := np.isfinite(scores)), initial=0)
    np.copyto(scores, lowest, where=~known)
    return scores


def member_scores(scorer: Scorer, users: Nodes, items: Nodes) -> Array:
    scores = np.zeros((len(users), len(items)), np.float32)
    if (served := np.flatnonzero(users.known)).size and (listed := np.flatnonzero(items.known)).size:
        found = score(scorer, users[served], items if len(listed) == len(items) else items[listed])
        scores[np.ix_(served, listed)] = finite(found.toarray() if sparse.issparse(found) else found)
    return scores


def session_histories(clicks: Array, num_items: int) -> Histories:
    """Each row of `clicks` has items, oldest first, after a padding of -1."""
    sessions, places = np.nonzero(clicks >= 0)
    ones, shape = np.ones(len(sessions), np.float32), (len(clicks), num_items)
    is_latest = np.zeros(len(sessions), bool)
    return Interactions(
        sessions, clicks[sessions, places], ones, ones, is_latest, ones, shape, is_ordered=True
    ).histories


def edge_validation(
    log: Log, users: str, items: str, repeats: bool, members: Iterable[StoredModel], seed: int
) -> tuple[Validation, MemberScores]:
    validation = hold_back(log, repeats, _MAX_USERS, seed)
    scoring = [(each.scorer, each.at(users, validation.users), each.whole(items)[1]) for each in members]
    return validation, lambda some: [member_scores(scorer, asking[some], listed) for scorer, asking, listed in scoring]


def period_before(latest: Validation, seed: int) -> Validation | None:
    """The same split one period earlier, with as many users as the latest period falls short of a full sample.

    One period teaches a ranker which items happened to sell in it, and a second what holds from one to the next.
    """
    log, wanted = latest.past, _MAX_USERS - len(latest.users)
    if not log.is_timed or len(latest.users) < MIN_USERS or wanted < MIN_USERS:
        return None
    earlier = hold_back(log.with_latest(LATEST_SHARE), latest.repeats, wanted, seed)
    return earlier if earlier.past.is_timed and len(earlier.users) >= MIN_USERS else None


def session_validation(
    dataset: Dataset, log: Log, members: Iterable[StoredModel], described: Array
) -> tuple[Validation, MemberScores]:
    """The examples are clicks of the newest sessions, on items that the older sessions have or that are `described`.

    A click's chance to be an answer is its item's vote in the session, and less if that is shared by many clicks.
    """
    settings, num_items = dataset.config.sessions, log.shape[1]
    assert settings
    past, late = log.past, log.sample.only(log.sample.is_latest)
    starts = np.flatnonzero(np.diff(late.users, prepend=-1))
    # The examples are made of the clicks' places, by which their votes and their items are then found.
    clicks = Clicks(np.arange(len(late.items)), np.append(starts, len(late.items)))
    places = clicks.only(np.isin(late.items, np.append(np.flatnonzero(past.degrees), described))).examples(
        MAX_CLICKS, settings.every_prefix
    )
    chances = np.minimum(late.evidence.matrix(damped=False)[late.users, late.items], _FREE_REPEATS * late.votes)
    random = np.random.default_rng(dataset.seed)
    places = random.permutation(places[random.random(len(places)) < chances[places[:, -1]]])[:_MAX_EXAMPLES]
    examples = np.where(places >= 0, late.items[places], -1)
    rows, prefixes = np.arange(len(examples)), examples[:, :-1]
    truth = sparse.csr_array((np.ones(len(rows)), (rows, examples[:, -1])), (len(rows), num_items))
    rankings = [Recommender(each, settings.item_type).ranking(np.arange(num_items)) for each in members]
    validation = Validation(past, rows, session_histories(prefixes, num_items), truth, repeats=True)
    return validation, lambda some: [finite(ranking(prefixes[some])) for ranking in rankings]
