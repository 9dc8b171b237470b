"""Write homes.csv: 600 made-up sales, with the kinds of column that real tables have."""

from pathlib import Path

import numpy as np
import polars as pl

PRICE_PER_M2 = {
    "Harbour": 4300,
    "Hillside": 3500,
    "Mill Lane": 2500,
    "Old Town": 4900,
    "West": 2900,
}


def make_homes(n_rows):
    rng = np.random.default_rng(0)
    days = np.sort(rng.integers(3 * 365, size=n_rows))
    district = rng.choice(list(PRICE_PER_M2), n_rows)
    area = rng.lognormal(4.4, 0.35, n_rows)
    built = rng.integers(1900, 2021, n_rows)
    garden = rng.random(n_rows) < area / 250
    price = (
        np.array([PRICE_PER_M2[name] for name in district])
        * area
        * (1 + 0.2 * ((built - 1965) / 55) ** 2)  # Old and new homes both sell better.
        * (1 + 0.08 * garden)
        * (1 + 0.05 * days / 365)
        * rng.lognormal(0, 0.07, n_rows)
    )
    return pl.DataFrame(
        {
            "id": [f"H{number}" for number in range(1001, 1001 + n_rows)],
            "sold_on": np.datetime64("2022-01-01") + days,
            "district": district,
            "area_m2": area.round(1),
            "rooms": np.maximum(1, area / 28 + rng.normal(0, 0.6, n_rows)).round().astype(int),
            "built": pl.Series(built).set(pl.Series(rng.random(n_rows) < 0.06), None),
            "garden": np.where(garden, "yes", "no"),
            "price": price.round(-2).astype(int),
        }
    )


if __name__ == "__main__":
    make_homes(600).write_csv(Path(__file__).with_name("homes.csv"))
