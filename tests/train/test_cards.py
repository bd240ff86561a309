import pytest

from graphmill.errors import InputError
from graphmill.train.distributed.cards import Card, require_own_cards


def test_two_hosts_may_share_a_machine_but_not_a_card():
    cards = [Card("aa", 0, "worker"), Card("bb", 0, "worker"), Card("cc", 1, "worker")]
    require_own_cards(cards)
    with pytest.raises(InputError, match=r"(?s)Host 0 \(worker\) and host 2 \(container\).* GPU bb.*--concurrency 1"):
        require_own_cards([*cards, Card("bb", 2, "container")])
