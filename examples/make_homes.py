"""Write homes.csv: 600 made-up sales, with the kinds of column that real tables have."""

from pathlib import Path

import numpy as np
import polars as pl

N_ROWS = 600
PRICE_PER_M2 = {
    "Harbour": 4300,
    "Hillside": 3500,
    "Mill Lane": 2500,
    "Old Town": 4900,
    "West": 2900,
}

rng = np.random.default_rng(0)
days = np.sort(rng.integers(3 * 365, size=N_ROWS))
district = rng.choice(list(PRICE_PER_M2), N_ROWS)
area = rng.lognormal(4.4, 0.35, N_ROWS)
built = rng.integers(1900, 2021, N_ROWS)
garden = rng.random(N_ROWS) < area / 250
price = (
    np.array([PRICE_PER_M2[name] for name in district])
    * area
    * (1 + 0.2 * ((built - 1965) / 55) ** 2)  # Old and new homes both sell better.
    * (1 + 0.08 * garden)
    * (1 + 0.05 * days / 365)
    * rng.lognormal(0, 0.07, N_ROWS)
)
pl.DataFrame(
    {
        "id": [f"H{number}" for number in range(1001, 1001 + N_ROWS)],
        "sold_on": np.datetime64("2022-01-01") + days,
        "district": district,
        "area_m2": area.round(1),
        "rooms": np.maximum(1, area / 28 + rng.normal(0, 0.6, N_ROWS)).round().astype(int),
        "built": pl.Series(built).set(pl.Series(rng.random(N_ROWS) < 0.06), None),
        "garden": np.where(garden, "yes", "no"),
        "price": price.round(-2).astype(int),
    }
).write_csv(Path(__file__).with_name("homes.csv"))
