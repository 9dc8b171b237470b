"""Benchmarks of the models. The optimisers have theirs in `benchmarks.optimizers`."""

import argparse
from importlib import import_module
from pathlib import Path

from threadpoolctl import threadpool_info

MODULES = {
    path.stem: import_module(f"benchmarks.{path.stem}")
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))
}
SUITES = {name: module for name, module in MODULES.items() if hasattr(module, "run")}


def main():
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="\n".join(f"{name}: {suite.__doc__}" for name, suite in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suite", nargs="?", choices=SUITES, default="speed")
    parser.add_argument("--data", type=Path, help="a folder of NAME.npz files; else OpenML")
    parser.add_argument("--sets", nargs="+", metavar="NAME", help="data sets to run")
    parser.add_argument("--widths", nargs="+", type=int, help="hidden nodes", metavar="L")
    parser.add_argument("--repeats", type=int, default=3, help="timings or seeds (default 3)")
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="WORD", help="contenders with WORD in their name"
    )
    options = parser.parse_args()
    for pool in threadpool_info():
        if pool["user_api"] == "blas":
            print(*(pool.get(key) for key in ("internal_api", "version", "architecture")), end="")
            print(f", {pool['num_threads']} threads")
    suite = SUITES[options.suite]
    options.widths = options.widths or getattr(suite, "WIDTHS", [2000])
    suite.run(options)


if __name__ == "__main__":
    main()
