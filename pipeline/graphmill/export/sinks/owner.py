"""Which workdir a sink's data is from. Without this, two pipelines with one name would overwrite each other."""

from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.store.records import Record
from graphmill.store.run import home_of
from graphmill.store.sinks import find_workdir_id


class Owner(Record):
    """It is stored in the sink."""

    place: str
    id: str | None
    replaced: str | None = None  # the ID of the owner before it


def next_owner(config: Config, name: str, stored: str | None) -> str:
    """What the sink is to store once this workdir has loaded it. Stops if it is another workdir's."""
    home = home_of(config)
    place, id = str(path.resolve()) if (path := home.local_path) else home.url, find_workdir_id(home)
    if not stored:
        return Owner(place=place, id=id).model_dump_json()
    owner = Owner.model_validate_json(stored)
    # A new ID at the same place is taken for a wiped workdir. If the old one comes back, they are on two machines.
    has_come_back = id is not None and id == owner.replaced
    if (owner.place != place or has_come_back) and owner.id != config.sinks[name].take_over:
        whose = f"the workdir at {owner.place}" if owner.place != place else "another workdir with the same path"
        raise InputError(
            f'its data for "{config.name}" is from {whose}, and this one is at {place}. '
            "Each would overwrite the other.\n"
            "Give one of the pipelines another name, or a database of its own. "
            f"If the workdir has moved, or this one is to replace it, set sinks.{name}.take_over: {owner.id}"
        )
    return Owner(place=place, id=id, replaced=owner.replaced if owner.id == id else owner.id).model_dump_json()
