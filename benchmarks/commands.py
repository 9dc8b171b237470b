"""The command line from start to exit, beside a pandas and gradient-boosting script."""

import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.measure import SLOW_SECONDS
from examples.make_homes import make_homes

HOMES = Path(__file__).parents[1] / "examples" / "homes.csv"
READ = """
import pathlib, sys, time
from elmwood.tabular.files.table import FileOptions
from elmwood.tabular.files.parsing import read_columns
from elmwood.tabular.files.sample import sample_file
start = time.perf_counter()
table = sample_file(pathlib.Path(sys.argv[1]), FileOptions(), ["price"], lambda _: []).table
read_columns(table, table.frame.columns, {})
"""
# pandas is told what elmwood has to find out.
PANDAS_READ = """
import pandas, sys, time
start = time.perf_counter()
frame = pandas.read_csv(sys.argv[1]{})
"""
WITHOUT_IMPORTS = "print('seconds', time.perf_counter() - start)"
DATED = ", parse_dates=['sold_on']"
EUROPEAN = ", sep=';', decimal=',', date_format='%d.%m.%Y'"
OF_NUMBERS = """
X, y = frame.drop(columns="price"), frame["price"]
"""
OF_HOMES = """
X, y = frame.drop(columns=["id", "price"]), frame["price"]
X["sold_on"] = X["sold_on"].astype("int64")
X = X.astype({"district": "category", "garden": "category"})
"""
LOADED = """
import pickle
model = pickle.load(open(sys.argv[2], "rb"))
"""
PREDICT = "pandas.DataFrame({'prediction': model.predict(X)}).to_csv(sys.argv[3], index=False)"
UNPICKLE = "import pickle, sys; pickle.load(open(sys.argv[1], 'rb'))"
# The same job as `elmwood fit`: a score on held-out rows, then a model on all of them.
BOOSTING = """
import pickle
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import ShuffleSplit, cross_val_score
model = HistGradientBoostingRegressor(random_state=0)
splits = ShuffleSplit(5 if len(y) < 1000 else 1, test_size=0.2, random_state=0)
print(f"R² {cross_val_score(model, X, y, cv=splits).mean():.3f}")
pickle.dump(model.fit(X, y), open(sys.argv[2], "wb"))
"""


def measured(*arguments):
    """Seconds, peak resident megabytes and output of a Python process."""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as file:  # A pipe could fill up.
        start, peak = time.perf_counter(), 0
        process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=file)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.002)
        seconds = time.perf_counter() - start
        file.seek(0)
        output = file.read()
    if process.returncode:
        raise RuntimeError(f"{arguments} failed")
    if output.startswith("seconds"):
        seconds = float(output.split()[1])
    return seconds, peak / 1e6, output


@cache
def best(command, repeats):
    runs = [measured(*command)]
    return min(
        runs + [measured(*command) for _ in range((repeats - 1) * (runs[0][0] < SLOW_SECONDS))]
    )


def compare(name, ours, peer, repeats, only):
    if not any(word in name for word in only):
        return
    results = [best(tuple(command), repeats) for command in (ours, peer)]
    print(f"{name:<34}", end="")
    for seconds, megabytes, output in results:
        score = "".join(line.split()[1] for line in output.splitlines() if "R²" in line)
        print(f"{seconds:>9.2f} s{megabytes:>6.0f} MB{score:>7}", end="")
    print(f"{results[0][0] / results[1][0]:>8.2f}")


def run(options):
    """`--only read fast` runs the rows with those words."""
    elmwood, clean = ["-m", "elmwood"], PANDAS_READ.format(DATED)
    row = partial(compare, repeats=options.repeats, only=options.only)
    print(f"{'':<34}{'elmwood: time, memory, R²':>27}{'peer':>27}{'ratio':>8}")
    row("--help (peer: import numpy)", [*elmwood, "--help"], ["-c", "import numpy"], repeats=9)
    with tempfile.TemporaryDirectory() as folder:
        names = "tall.csv", "european.csv", "wide.csv", "m.elm", "m.pickle", "out.csv"
        tall, european, wide, model, pickled, out = (Path(folder, name) for name in names)
        homes = make_homes(1_000_000)
        homes.write_csv(tall)
        homes.write_csv(european, separator=";", decimal_comma=True, date_format="%d.%m.%Y")
        X = np.random.default_rng(0).normal(size=(2000, 1002))
        X = (X + X[:, :1] - X[:, 1:2] * (np.arange(1002) % 2)).round(4)  # related columns
        pl.DataFrame(X[:, 2:]).with_columns(price=X[:, 0] * X[:, 1]).write_csv(wide)
        for name, path, told in [
            ("tall", tall, DATED),
            ("tall, European", european, DATED + EUROPEAN),
            ("wide", wide, ""),
        ]:
            ours, peer = (code + WITHOUT_IMPORTS for code in (READ, PANDAS_READ.format(told)))
            row(f"read {name}", ["-c", ours, path], ["-c", peer, path])
        for name, path, peer in [
            ("tiny", HOMES, clean + OF_HOMES),
            ("tall", tall, clean + OF_HOMES),
            ("wide", wide, PANDAS_READ.format("") + OF_NUMBERS),
        ]:
            fit = [*elmwood, "fit", path, "--target", "price", "--out", model]
            boost, use = (["-c", peer + code, path, pickled, out] for code in (BOOSTING, LOADED))
            row(f"fit {name}, default effort", fit, boost)
            row(f"fit {name}, fast", [*fit, "--effort", "fast"], boost)
            # These rows of the fit make no score, but take as long as others.
            for command, ours, peer_end in [
                ("predict", ["--out", out], PREDICT),
                ("evaluate", ["--json"], "model.score(X, y)"),
            ]:
                ours = [*elmwood, command, model, path, *ours]
                row(f"{command} {name}, fast", ours, ["-c", use[1] + peer_end, *use[2:]])
            row(
                f"update {name}, fast (peer: fit)",
                [*elmwood, "update", model, path, "--json"],
                boost,
            )
        row(
            "info, fast (peer: unpickle)",
            [*elmwood, "info", model, "--json"],
            ["-c", UNPICKLE, pickled],
        )
