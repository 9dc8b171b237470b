"""The command line from start to exit, beside a pandas and gradient-boosting script."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from examples.make_homes import make_homes

HOMES = Path(__file__).parents[1] / "examples" / "homes.csv"
READ = """
import pathlib, sys, time
from elmwood.io.tables.files import FileOptions, read_table
from elmwood.io.tables.readings import read_columns
start = time.perf_counter()
table = read_table(pathlib.Path(sys.argv[1]), FileOptions(), ["price"])
read_columns(table, table.frame.columns, {})
"""
# pandas is told what elmwood has to find out.
PANDAS_READ = """
import pandas, sys, time
start = time.perf_counter()
frame = pandas.read_csv(sys.argv[1], parse_dates=["sold_on"]{})
"""
WITHOUT_IMPORTS = "print('seconds', time.perf_counter() - start)"
EUROPEAN = ", sep=';', decimal=',', date_format='%d.%m.%Y'"
# The same job as `elmwood fit`: a score on held-out rows, then a model on all of them.
BOOSTING = """
import pickle
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import ShuffleSplit, cross_val_score
X, y = frame.drop(columns=["id", "price"]), frame["price"]
X["sold_on"] = X["sold_on"].astype("int64")
X = X.astype({"district": "category", "garden": "category"})
model = HistGradientBoostingRegressor(random_state=0)
splits = ShuffleSplit(5 if len(y) < 1000 else 1, test_size=0.2, random_state=0)
print(f"R² {cross_val_score(model, X, y, cv=splits).mean():.3f}")
pickle.dumps(model.fit(X, y))
"""


def measured(*arguments):
    """Seconds, peak resident megabytes and output of a Python process."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.002)
    seconds, output = time.perf_counter() - start, process.communicate()[0].decode()
    if process.returncode:
        raise RuntimeError(f"{arguments} failed")
    if output.startswith("seconds"):
        seconds = float(output.split()[1])
    return seconds, peak / 1e6, output


def compare(name, ours, peer, repeats):
    results = [min(measured(*command) for _ in range(repeats)) for command in (ours, peer)]
    print(f"{name:<34}", end="")
    for seconds, megabytes, output in results:
        score = "".join(line.split()[1] for line in output.splitlines() if "R²" in line)
        print(f"{seconds:>9.2f} s{megabytes:>6.0f} MB{score:>7}", end="")
    print(f"{results[0][0] / results[1][0]:>8.2f}")


def run(options):
    elmwood, clean = ["-m", "elmwood"], PANDAS_READ.format("")
    print(f"{'':<34}{'elmwood: time, memory, R²':>27}{'peer':>27}{'ratio':>8}")
    compare("--help (peer: import numpy)", [*elmwood, "--help"], ["-c", "import numpy"], 9)
    with tempfile.TemporaryDirectory() as folder:
        large, european, model = (Path(folder, name) for name in ("a.csv", "b.csv", "m.elm"))
        homes = make_homes(1_000_000)
        homes.write_csv(large)
        homes.write_csv(european, separator=";", decimal_comma=True, date_format="%d.%m.%Y")
        for name, path, peer in [
            ("read 1M rows", large, clean),
            ("read 1M rows, European", european, PANDAS_READ.format(EUROPEAN)),
        ]:
            compare(
                name,
                ["-c", READ + WITHOUT_IMPORTS, path],
                ["-c", peer + WITHOUT_IMPORTS, path],
                options.repeats,
            )
        for name, path, effort, repeats in [
            ("fit 600 rows", HOMES, "normal", options.repeats),
            ("fit 600 rows, --effort fast", HOMES, "fast", options.repeats),
            ("fit 1M rows", large, "normal", 1),
            ("fit 1M rows, --effort fast", large, "fast", 1),
        ]:
            ours = [*elmwood, "fit", path, "--target", "price", "--effort", effort, "--out", model]
            compare(name, ours, ["-c", clean + BOOSTING, path], repeats)
        seconds, megabytes, _ = measured(*elmwood, "predict", model, large, "--out", european)
        print(f"{'predict 1M rows, with the last':<34}{seconds:>9.2f} s{megabytes:>6.0f} MB")
