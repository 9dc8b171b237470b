"""Results kept on disk as they arrive, so that an interrupted benchmark resumes."""

import json
import math
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

PAUSED = 75  # The exit status that means "run me again".


class Journal:
    """A file with one line for each finished run. Delete it after changing a method."""

    def __init__(self, path: Path, seconds: float = math.inf) -> None:
        self.path = path
        self.deadline = time.monotonic() + seconds
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        # A kill in mid-write leaves a torn last line.
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)
        self.results = dict(json.loads(line) for line in path.read_text().splitlines())

    def map(self, measure: Callable[..., Any], jobs: Sequence[tuple], **fixed: Any) -> list[Any]:
        """Return `measure(*job, **fixed)` for every job, computing only those not yet on disk."""
        keyed = [(f"{measure.__name__}{job}", job) for job in jobs]
        missing = {key: job for key, job in keyed if key not in self.results}
        n_jobs, resumed = len(jobs), len(jobs) - len(missing)
        bar = tqdm(missing.items(), measure.__name__, n_jobs, False, initial=resumed, disable=None)
        for done, (key, job) in enumerate(bar):
            if time.monotonic() > self.deadline:
                print(f"Paused with {len(missing) - done} runs to go; run again to resume.")
                raise SystemExit(PAUSED)
            self.results[key] = measure(*job, **fixed)
            with self.path.open("a") as file:
                print(json.dumps([key, self.results[key]]), file=file)
        return [self.results[key] for key, _ in keyed]
