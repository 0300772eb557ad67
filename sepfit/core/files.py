"""Atomic file writes and exclusive file locks."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sepfit.core.errors import InputError

FilePath = str | os.PathLike[str]


@contextmanager
def write_atomically(path: FilePath) -> Iterator[Path]:
    """Yield a temporary path that atomically replaces `path` if the block raises no exception.

    An existing file's permissions are preserved, and the data is synced to disk before the rename.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f'The output path "{path}" is not a regular file. Pass a file path.')
    target.parent.mkdir(parents=True, exist_ok=True)
    # The temporary file has the target's name, because writers infer the format from the suffix.
    with TemporaryDirectory(dir=target.parent, prefix=".sepfit-") as directory:
        temporary_path = Path(directory, target.name)
        yield temporary_path
        with temporary_path.open("r+b") as file:
            if target.exists():
                shutil.copymode(target, temporary_path)
            os.fsync(file)
        temporary_path.replace(target)


@contextmanager
def lock_file(path: FilePath) -> Iterator[None]:
    """Acquire an exclusive lock on `path` across processes and threads, with no timeout."""
    from filelock import FileLock  # Deferred, so that --help starts fast.

    # `write_atomically` replaces the target's inode, so the lock is held on a hidden sibling file.
    target = Path(path).resolve(strict=True)
    with FileLock(target.with_name(f".{target.name}.lock")):
        yield
