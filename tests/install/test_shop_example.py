"""The synthetic shop that the demo runs on."""

import datetime as dt
from pathlib import Path

from examples.shop.shop_data import catalog, clicks, users, write_day

from graphmill.config.loader import make_config
from graphmill.config.yaml_text import parse_yaml
from graphmill.ingest.partitions import find_input

EXAMPLE = Path(__file__).parents[2] / "examples/shop"
DAY, NEXT_DAY = dt.date(2026, 3, 5), dt.date(2026, 3, 6)


def files_of(folder: Path, day: dt.date) -> list[Path]:
    return sorted(folder.glob(f"*/dt={day}/*"))


def test_a_day_depends_on_the_seed_and_not_on_other_days(tmp_path: Path) -> None:
    write_day(tmp_path / "alone", NEXT_DAY)
    write_day(tmp_path / "after", DAY)
    write_day(tmp_path / "after", NEXT_DAY)
    write_day(tmp_path / "reseeded", NEXT_DAY, seed=1)
    alone, after, reseeded = (
        [path.read_text() for path in files_of(tmp_path / name, NEXT_DAY)] for name in ("alone", "after", "reseeded")
    )
    assert alone == after != reseeded


def test_writing_a_day_again_does_not_make_it_new_input(tmp_path: Path) -> None:
    config = make_config(parse_yaml((EXAMPLE / "shop.yaml").read_bytes(), "shop"), tmp_path, "shop")
    write_day(tmp_path / "data", DAY)
    before = find_input(config, DAY)[0]
    write_day(tmp_path / "data", DAY)
    assert find_input(config, DAY)[0] == before


def test_a_few_users_and_products_come_and_go_each_day() -> None:
    people = [{user.user_id for user in users(day)} for day in (DAY, NEXT_DAY)]
    products = [{product.sku for product in catalog(day)} for day in (DAY, NEXT_DAY)]
    for old, new in (people, products):
        assert 0 < len(new - old) < len(old) / 10
        assert 0 < len(old - new) < len(old) / 10


def test_users_click_what_is_on_sale_that_day_and_mostly_to_their_taste() -> None:
    departments = {product.sku: product.department for product in catalog(DAY)}
    tastes = {user.user_id: user.tastes for user in users(DAY)}
    log = clicks(DAY)
    assert {click.event for click in log} == {"view", "cart", "buy"}
    assert {dt.datetime.fromisoformat(click.ts).date() for click in log} == {DAY}
    assert sum(departments[click.sku] in tastes[click.user_id] for click in log) > 0.9 * len(log)
