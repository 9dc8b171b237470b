"""The commands on a file that is read in parts, and on a tenth of it. Needs 1 GB of disk."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.commands import measured

PART_ROWS, N_PARTS = 400_000, 10
REGIONS = np.array(["north", "east", "south", "west"])
SHOP_EFFECTS = np.random.default_rng(0).normal(0, 0.5, 20_000)


def made_up(part):
    """Rows in the order of time, with 20 numbers and two categories. The best R² is 0.91."""
    rng = np.random.default_rng(part + 1)
    X = rng.normal(size=(PART_ROWS, 20)).round(4)
    region, shop = rng.integers(4, size=PART_ROWS), rng.integers(20_000, size=PART_ROWS)
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] * (region - 1.5) / 2 + SHOP_EFFECTS[shop]
    return pl.DataFrame(X).with_columns(
        day=np.datetime64("2020-01-01") + (part * PART_ROWS + np.arange(PART_ROWS)) // 5000,
        region=REGIONS[region],
        shop=pl.format("s{}", pl.Series(shop)),
        y=(y + rng.normal(0, 0.45, PART_ROWS)).round(4),
    )


def write(path, n_parts):
    with path.open("wb") as file:
        for part in range(n_parts):
            made_up(part).write_csv(file, include_header=not part)
    pl.scan_csv(path, try_parse_dates=True).sink_parquet(path.with_suffix(".parquet"))


def run(options):
    """`--only fast predict` runs the commands with those words."""
    with tempfile.TemporaryDirectory() as folder:
        data, model, out = (Path(folder, name) for name in ("a.csv", "m.elm", "out.csv"))
        fit = ["--target", "y", "--out", model]
        commands = {
            "fit, default model": ["fit", data, *fit],
            "fit --model elm, Parquet": ["fit", data.with_suffix(".parquet"), *fit, "--model=elm"],
            "fit --effort fast": ["fit", data, *fit, "--effort=fast"],
            "predict": ["predict", model, data, "--out", out],
            "evaluate": ["evaluate", model, data],
            "update": ["update", model, data],
        }
        for n_parts in (1, N_PARTS):
            write(data, n_parts)
            print(f"\n{n_parts * PART_ROWS} rows, {data.stat().st_size / 1e6:.0f} MB of CSV")
            for name, command in commands.items():
                if any(word in name for word in options.only):
                    seconds, megabytes, output = measured("-m", "elmwood", *command)
                    score = "".join(line.split()[1] for line in output.splitlines() if "R²" in line)
                    print(
                        f"| {name} | {seconds:.1f} s | {megabytes:.0f} MB | {score} |", flush=True
                    )
