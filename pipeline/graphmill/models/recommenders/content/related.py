"""Similar items from both behaviour and content. The fewer users an item has, the more its content counts.

An item's content counts as much as its behaviour where it has `content_users` users.
"""

from typing import Any

from scipy import sparse

from graphmill.dataset.log import Log
from graphmill.models.recommenders.content.items import NEIGHBORS, Content
from graphmill.models.recommenders.similar_items import hold_back_for_items, plain_cosines, support
from graphmill.models.recommenders.validation import MIN_USERS, choose
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import keep_largest, scaled

_CONTENT_USERS = 3, 1, 0.3, 0.01, 10, 30


def with_content(
    related: sparse.csr_array, found: dict[str, Any], content: Content, log: Log, seed: int
) -> tuple[sparse.csr_array, dict[str, Any]]:
    """From what `related_items` returns, the same with content. Findings that have the mix already are a refit's."""
    if "content_users" not in found:
        found = found | _choose_mix(content, log, found["shrinkage"], seed)
    mixed = _mixed(related, content.nearest, log.degrees, found["content_users"])
    return keep_largest(mixed, NEIGHBORS), found


def _mixed(
    related: sparse.csr_array, nearest: sparse.csr_array, num_users: Array, content_users: float
) -> sparse.csr_array:
    shares = content_users / (content_users + num_users) if content_users else 1.0 * (num_users == 0)
    return scaled(related, rows=1 - shares) + scaled(nearest, rows=shares)


def _choose_mix(content: Content, log: Log, shrinkage: float, seed: int) -> dict[str, Any]:
    """The best on the latest period. Features that tell nothing serve only the items that have no users."""
    if not content.tells:
        return {"content_users": 0}
    validation = hold_back_for_items(log, seed)
    if len(validation.users) < MIN_USERS:
        return {"content_users": _CONTENT_USERS[0]}
    past, owners = validation.past, validation.histories.weights.indices
    factors, num_users = support(past, shrinkage), past.degrees
    related = scaled(plain_cosines(past, owners)["similar"], factors, factors)

    def quality(content_users: float) -> float:
        scores = _mixed(related[owners], content.nearest[owners], num_users[owners], content_users)
        return validation.ndcg(lambda some: scores[some])

    settings, ndcg = choose({"content_users": _CONTENT_USERS}, quality)
    return settings | {"ndcg": round(ndcg, 4)}
