"""A synthetic shop: a click log and a catalog for any day. Every user, brand and product is made up.

Each user shops in two departments and prefers one brand in each. Every day some users join and some leave,
and so do the numbered editions of products. Each random draw has its own seed, so a day's data does not
depend on which other days are generated.
"""

import argparse
import csv
import datetime as dt
import io
import random
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

# Each department's brands, and the kinds of product that all of them make.
DEPARTMENTS = {
    "baking": ("crumbwell ovenna doughby", "cake-tin whisk rolling-pin stand-mixer piping-bag sieve"),
    "camping": ("pinewick tarnby embergap", "tent sleeping-bag camp-stove headlamp hammock water-filter"),
    "coffee": ("brewick morno cremello", "espresso-machine grinder milk-frother moka-pot tamper dripper"),
    "cycling": ("spokely gravello pedalux", "helmet bike-light saddle tyre-pump pannier bike-lock"),
    "garden": ("loamly fernhall sproutby", "trowel hose pruner watering-can seed-tray wheelbarrow"),
    "music": ("fretwick tonello chordby", "guitar amplifier capo tuner guitar-strings metronome"),
    "painting": ("ochrely hueford gessoa", "easel canvas brush-set watercolours palette sketchbook"),
    "pets": ("pawsby waggel snoutly", "dog-bed leash chew-toy food-bowl collar flea-comb"),
    "photo": ("lumetta fokal irisby", "camera tripod zoom-lens flash memory-card camera-bag"),
    "running": ("stridely pacewick swiftoe", "trail-shoes socks sports-watch shorts foam-roller visor"),
}
USERS_A_DAY, EDITIONS_A_DAY = 50, 5
MIN_STAY_DAYS, MAX_STAY_DAYS = 5, 60


class Product(NamedTuple):
    sku: str
    brand: str
    department: str
    appeal: float


class User(NamedTuple):
    user_id: str
    tastes: dict[str, str]  # the preferred brand in each department, the main department first


class Click(NamedTuple):
    user_id: str
    sku: str
    event: str
    ts: str


def catalog(day: dt.date, seed: int = 0) -> list[Product]:
    """The products on sale: staples such as `pinewick-tent`, which always are, and editions with a number."""
    products = [
        Product(f"{brand}-{kind}", brand, department, _random(seed, brand, kind).uniform(1, 3))
        for department, (brands, kinds) in DEPARTMENTS.items()
        for brand in brands.split()
        for kind in kinds.split()
    ]
    editions = []
    for number, draw in _present("edition", day, EDITIONS_A_DAY, seed):
        staple = draw.choice(products)
        editions.append(staple._replace(sku=f"{staple.sku}-{number % 10_000}", appeal=draw.uniform(0.3, 2)))
    return products + editions


def users(day: dt.date, seed: int = 0) -> list[User]:
    """The users who may visit that day."""
    result = []
    for number, draw in _present("user", day, USERS_A_DAY, seed):
        departments = draw.sample(list(DEPARTMENTS), 2)
        tastes = {each: draw.choice(DEPARTMENTS[each][0].split()) for each in departments}
        result.append(User(f"user-{number % 1_000_000:06d}", tastes))
    return result


def clicks(day: dt.date, seed: int = 0) -> list[Click]:
    """The day's log, in order of time."""
    products = catalog(day, seed)
    shelves = {name: [each for each in products if each.department == name] for name in DEPARTMENTS}
    log: list[Click] = []
    for user in users(day, seed):
        draw = _random(seed, "visit", day, user.user_id)
        if draw.random() < 0.35:
            log += _visit(user, day, shelves, draw)
    return sorted(log, key=lambda click: click.ts)


def write_day(folder: Path, day: dt.date, seed: int = 0) -> None:
    """Write `logs/dt=<day>/` and `catalog/dt=<day>/` under `folder`."""
    _write_csv(folder / f"logs/dt={day}/clicks.csv", Click._fields, clicks(day, seed))
    rows = (_catalog_row(each, day, seed) for each in catalog(day, seed))
    _write_csv(folder / f"catalog/dt={day}/products.csv", (*Product._fields[:3], "title", "price", "in_stock"), rows)


def _catalog_row(product: Product, day: dt.date, seed: int) -> tuple[object, ...]:
    """About one product in twenty is sold out on any day."""
    price = _random(seed, "price", product.sku).randrange(4, 200) + 0.95
    in_stock = "no" if _random(seed, "stock", day, product.sku).random() < 0.05 else "yes"
    return *product[:3], product.sku.replace("-", " ").title(), price, in_stock


def _random(*key: object) -> random.Random:
    return random.Random("/".join(map(str, key)))


def _present(what: str, day: dt.date, per_day: int, seed: int) -> Iterator[tuple[int, random.Random]]:
    """The number and the random generator of each user or edition that is present on that day."""
    today = day.toordinal()
    for number in range((today - MAX_STAY_DAYS) * per_day, (today + 1) * per_day):
        draw = _random(seed, what, number)
        if today < number // per_day + draw.randint(MIN_STAY_DAYS, MAX_STAY_DAYS):
            yield number, draw


def _visit(user: User, day: dt.date, shelves: dict[str, list[Product]], draw: random.Random) -> Iterator[Click]:
    [department] = draw.choices(list(user.tastes), [4, 1])
    # Early enough for the longest visit to end before midnight.
    time = dt.datetime.combine(day, dt.time()) + dt.timedelta(seconds=draw.randrange(22 * 3600))
    for _ in range(draw.randint(3, 12)):
        shelf = shelves[department if draw.random() < 0.95 else draw.choice(list(shelves))]
        weights = [each.appeal * (3 if each.brand == user.tastes[department] else 1) for each in shelf]
        [product] = draw.choices(shelf, weights)
        [depth] = draw.choices([1, 2, 3], [85, 10, 5])
        for event in ("view", "cart", "buy")[:depth]:
            time += dt.timedelta(seconds=draw.randint(5, 120))
            yield Click(user.user_id, product.sku, event, f"{time.isoformat()}Z")


def _write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    data = text.getvalue().encode()
    # graphmill treats a file with a new modification time as new input.
    if not path.exists() or path.read_bytes() != data:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


def main() -> None:
    today = dt.datetime.now(dt.UTC).date()
    parser = argparse.ArgumentParser(description="Write the logs and the catalog of a synthetic shop.")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "data", help="default: %(default)s")
    parser.add_argument("--date", type=dt.date.fromisoformat, default=today, help="default: today, in UTC")
    parser.add_argument("--before", type=int, default=14, help="days before the date (default: %(default)s)")
    parser.add_argument("--after", type=int, default=0, help="days after the date (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    days = [arguments.date + dt.timedelta(n) for n in range(-arguments.before, arguments.after + 1)]
    if not days:
        parser.error("--before and --after leave no days")
    for day in days:
        write_day(arguments.out, day, arguments.seed)
    print(f"Generated a synthetic shop's click log for {days[0]} to {days[-1]}.")


if __name__ == "__main__":
    main()
