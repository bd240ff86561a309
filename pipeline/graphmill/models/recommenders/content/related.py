"""Similar items from both behaviour and content. The fewer users an item has, the more its content counts."""

import numpy as np
from scipy import sparse

from graphmill.dataset.interactions import Interactions
from graphmill.models.recommenders.content.items import NEIGHBORS, Content
from graphmill.runtime.sparse import keep_largest, scaled

_HALF_SUPPORT = 10  # with so many users, the two count alike


def with_content(related: sparse.csr_array, content: Content, log: Interactions) -> sparse.csr_array:
    """Features that tell nothing of behaviour serve only the items that have no users."""
    num_users = log.popularity(None, damped=False)
    shares = _HALF_SUPPORT / (_HALF_SUPPORT + num_users) if content.tells else 1.0 * (num_users == 0)
    # Cosines of content are far higher than shrunk ones, so each item's highest is brought to the same level.
    by_users, by_content = (each.max(1).toarray().ravel() for each in (related, content.nearest))
    levels = np.divide(by_users, by_content, out=np.ones_like(by_users), where=(by_users > 0) & (by_content > 0))
    return keep_largest(scaled(related, rows=1 - shares) + scaled(content.nearest, rows=levels * shares), NEIGHBORS)
