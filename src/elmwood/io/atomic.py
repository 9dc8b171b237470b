"""Replace a file all at once or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def require_writable(path: Path) -> None:
    path = path.resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    if path.exists() and not path.is_file():
        raise OSError(f"Cannot write {path}: it is a folder or a device, not a file.")
    if not all(os.access(place, os.W_OK) for place in (path.parent, path) if place.exists()):
        raise PermissionError(f"Cannot write {path}: it or its folder is read-only.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a new file to write, which takes the place of `path` if the block succeeds."""
    require_writable(path)
    path = path.resolve()  # A link keeps pointing at its target.
    draft = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        draft.touch(exist_ok=False)
        if path.exists():
            shutil.copymode(path, draft)
        mode = draft.stat().st_mode
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.chmod(mode)  # A writer may have made the file anew, with a mode of its own.
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
