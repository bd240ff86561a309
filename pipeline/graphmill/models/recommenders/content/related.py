"""Similar items from both behaviour and content. The fewer users an item has, the more its content counts."""

from scipy import sparse

from graphmill.dataset.interactions import Interactions
from graphmill.models.recommenders.content.items import NEIGHBORS, Content
from graphmill.runtime.sparse import keep_largest, scaled

_HALF_SUPPORT = 10  # with so many users, the two count alike


def with_content(related: sparse.csr_array, content: Content, log: Interactions) -> sparse.csr_array:
    """Features that tell nothing of behaviour serve only the items that have no users."""
    num_users = log.popularity(None, damped=False)
    shares = _HALF_SUPPORT / (_HALF_SUPPORT + num_users) if content.tells else 1.0 * (num_users == 0)
    return keep_largest(scaled(related, rows=1 - shares) + scaled(content.nearest, rows=shares), NEIGHBORS)
