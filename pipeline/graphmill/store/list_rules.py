"""What a version keeps of a list's rules, so that the reader can make the list for a request."""

from graphmill.store.outputs import StoredArray
from graphmill.store.records import Document

BY_OWNER = "banned", "only", "owner_groups"  # the sparse arrays that have a row for each owner


class ListRules(Document):
    """The arrays go by the indices that the nodes were trained with. Their paths start at the version's folder."""

    owner_type: str | None  # None for next items, unless their users have dislikes
    arrays: dict[str, StoredArray]
    is_exact: bool  # whether the model's exact scores and these arrays give the published lists again

    @staticmethod
    def path(model: str, name: str) -> str:
        return f"{ListRules.folder(model, name)}.json"

    @staticmethod
    def folder(model: str, name: str) -> str:
        return f"{model}/rules/{name}"
