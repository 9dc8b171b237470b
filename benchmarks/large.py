"""Fits to 5 GB that are not in memory, and on Dask workers. Needs 5 GB of temporary disk space."""

import shutil
import tempfile
import threading
from pathlib import Path

import numpy as np
import psutil

from benchmarks.measure import in_new_process, timed
from elmwood import ELMClassifier

N_ROWS, N_FEATURES, CHUNK_ROWS = 1_600_000, 784, 40_000
CLUSTER_ROWS = 480_000


def run(options):
    width = options.widths[0]
    if any(word in "stores" for word in options.only):
        print(f"\n{N_ROWS} rows of {N_FEATURES} float32 columns, {width} nodes\n")
        print("| X | fit | speed | peak memory |\n| --- | ---: | ---: | ---: |")
        with tempfile.TemporaryDirectory() as folder:
            _stores(Path(folder), width)
    if any(word in "workers" for word in options.only):
        print(f"\n{CLUSTER_ROWS} rows, {width} nodes, workers of one thread\n")
        one, two = (in_new_process(_on_cluster, n_workers, width) for n_workers in (1, 2))
        print(f"one {one:.1f} s, two {two:.1f} s: {one / two:.2f} times as fast")


def _stores(folder, width):
    baseline = None
    for write, names in [
        (_write_npy, ["in memory", "memory map"]),
        (_write_hdf5, ["HDF5"]),
        (_write_zarr, ["Zarr"]),
        (None, ["Dask"]),
    ]:
        if write:
            write(folder, _made_up(N_ROWS))
        for name in names:
            seconds, peak = in_new_process(_on_store, name, folder, width)
            baseline = baseline or seconds
            speed = baseline / seconds
            print(f"| {name} | {seconds:.1f} s | {speed:.0%} | {peak / 1e9:.2f} GB |", flush=True)
        shutil.rmtree(folder)
        folder.mkdir()


def _made_up(n_rows):
    import dask.array as da

    shape, chunks = (n_rows, N_FEATURES), (CHUNK_ROWS, N_FEATURES)
    return da.random.default_rng(0).random(shape, dtype=np.float32, chunks=chunks)


def _write_npy(folder, X):
    X.store(np.lib.format.open_memmap(folder / "X.npy", "w+", X.dtype, X.shape), lock=False)


def _write_hdf5(folder, X):
    X.to_hdf5(folder / "X.h5", "X", chunks=None)


def _write_zarr(folder, X):
    X.to_zarr(folder / "X.zarr")


def _open(name, folder):
    import h5py
    import zarr

    def cached():
        """A plain array over the file's cached pages, which spares a second 5 GB."""
        X = np.asarray(np.load(folder / "X.npy", mmap_mode="r"))
        X.max()
        return X

    return {
        "in memory": cached,
        "memory map": lambda: np.load(folder / "X.npy", mmap_mode="r"),
        "HDF5": lambda: h5py.File(folder / "X.h5")["X"],
        "Zarr": lambda: zarr.open(folder / "X.zarr"),
        "Dask": lambda: _made_up(N_ROWS),
    }[name]()


def _fit(X, width):
    """The labels are noise, which costs as much to fit as any others."""
    ELMClassifier(width, random_state=0).fit(X, np.arange(X.shape[0]) % 10)


def _on_store(name, folder, width):
    """The time, and the peak resident memory of the whole process."""
    X, sizes, done = _open(name, folder), [], threading.Event()
    _fit(X[:10_000], 20)

    def watch():
        while not done.wait(0.02):
            sizes.append(psutil.Process().memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    seconds = timed(_fit, X, width)[0]
    done.set()
    return seconds, max(sizes)


def _on_cluster(n_workers, width):
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster):
        _fit(_made_up(4 * CHUNK_ROWS), 20)  # The workers' imports are not the fit's cost.
        return timed(_fit, _made_up(CLUSTER_ROWS), width)[0]
