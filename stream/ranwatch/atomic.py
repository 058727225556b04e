"""Replaces a file or a folder in one step. After a failure, the earlier one is still there."""

import ctypes
import errno
import io
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from ranwatch.errors import WriteError

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # from Linux's fcntl.h and fs.h


@contextmanager
def replacing_file(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends without an error.

    A link at `path` is followed, and an earlier file's permissions are kept. A device or a pipe
    cannot be replaced, so it is written directly.
    """
    with _naming(path):
        target = Path(os.path.realpath(path))
        direct = path.exists() and not target.is_file()
        staged = path if direct else _beside(target)
        file = io.BufferedWriter(_NamedFile(staged, "w" if direct else "x", path))
    try:
        if not direct:
            with _naming(path):
                _copy_permissions(target, staged)
        yield file
        with _naming(path):
            file.flush()
            if not direct:
                os.fsync(file.fileno())
                staged.replace(target)
    finally:
        with suppress(OSError, WriteError):  # the first error is the one to report
            file.close()
        if not direct:
            staged.unlink(missing_ok=True)


def replace_file(path: Path, content: bytes) -> None:
    with replacing_file(path) as file:
        file.write(content)


def replace_folder(path: Path, files: Mapping[str, bytes]) -> None:
    """Puts a folder with these files in the place of `path`, and deletes the earlier one."""
    with _naming(path):
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        staged = _beside(target)
        staged.mkdir()
        try:
            _copy_permissions(target, staged)
            for name, content in files.items():
                with (staged / name).open("xb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            if not target.exists():
                staged.rename(target)
            elif not _exchange(staged, target):
                _exchange_in_steps(staged, target)
        finally:
            shutil.rmtree(staged, ignore_errors=True)


def _exchange(one: Path, other: Path) -> bool:
    """Swaps two folders in one step. False where the system cannot, as on macOS or NFS."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    names = _AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other)
    return rename is not None and rename(*names, _RENAME_EXCHANGE) == 0


def _exchange_in_steps(staged: Path, target: Path) -> None:
    """A crash between the steps leaves the earlier folder beside `target`, as .NAME.*.earlier."""
    earlier = staged.with_suffix(".earlier")
    try:
        target.rename(earlier)
        staged.rename(target)
    finally:
        if earlier.exists():
            earlier.rename(staged if target.exists() else target)


def _beside(target: Path) -> Path:
    """A hidden name, which is not read as part of a folder of captures."""
    return target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")


def _copy_permissions(target: Path, staged: Path) -> None:
    if target.exists():
        if not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        earlier = target.stat()
        for owner in (-1, earlier.st_gid), (earlier.st_uid, -1):
            with suppress(OSError):  # only root may give a file to anybody
                os.chown(staged, *owner)
        shutil.copymode(target, staged)


class _NamedFile(io.FileIO):
    """The system's error for a failed write does not say which file it was."""

    def __init__(self, path: Path, mode: str, shown: Path) -> None:
        super().__init__(path, mode)
        self._shown = shown

    def write(self, content: Any) -> int:
        with _naming(self._shown):
            return super().write(content)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # the reader has all that it wants, and the command ends quietly
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror or error}.") from error
