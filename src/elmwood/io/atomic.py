"""Replace a file all at once or not at all."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
def replacing(path: Path, source: Path | None = None) -> Iterator[Path]:
    """Give a new file to write, which takes the place of `path` if the block succeeds.

    Nobody can read it who could not read the file that it replaces, or the file `source` that its
    contents come from.
    """
    require_writable(path)
    path = path.resolve()  # A link keeps pointing at its target.
    limits = [file.stat() for file in (path, source) if file and file.exists()]
    draft = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        # The umask shapes only a file that replaces none.
        draft.touch(0o600 if path.exists() else _within(0o666, limits), exist_ok=False)
        mode = _within((path if path.exists() else draft).stat().st_mode, limits)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if limits and draft.stat().st_gid != limits[-1].st_gid:
            with suppress(OSError):  # Only a member may give a file to a group.
                os.chown(draft, -1, limits[-1].st_gid)
        if any(limit.st_gid != draft.stat().st_gid for limit in limits):
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3  # Another group counts as others.
        draft.chmod(mode)  # A writer may have made the file anew, with a mode of its own.
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _within(mode: int, limits: list[os.stat_result]) -> int:
    """Take from the group and from others each permission that one of the `limits` denies them."""
    for limit in limits:
        mode &= limit.st_mode | stat.S_IRWXU
    return stat.S_IMODE(mode)
