"""Each rank needs a GPU of its own. NCCL refuses two on one card too, but names no host and no fix."""

from typing import NamedTuple

from graphmill.errors import InputError


class Card(NamedTuple):
    uuid: str  # the same in every container that sees the card, as its number and the machine's name are not
    host: int
    machine: str


def require_own_cards(cards: list[Card]) -> None:
    owners: dict[str, Card] = {}
    for card in cards:
        if owner := owners.get(card.uuid):
            raise InputError(
                f"Host {owner.host} ({owner.machine}) and host {card.host} ({card.machine}) both train on the GPU "
                f"{card.uuid}, and ranks cannot share a card.\n"
                "Run each of train.hosts on a machine of its own: in Airflow, start each GPU worker with "
                "--concurrency 1. On one machine set train.hosts to 1, which uses all of its cards."
            )
        owners[card.uuid] = card
