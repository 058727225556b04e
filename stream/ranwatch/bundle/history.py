"""The bundles that were replaced, and the way back to them.

A model's folder is replaced as a whole, so its history is in another folder. Each bundle there is
named NUMBER-ID, with `.rolled-back` or `.rejected` added if a rollback must skip it.
"""

import fcntl
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple, cast

import msgspec

from ranwatch.atomic import replace_file, replace_folder
from ranwatch.bundle.manifest import Manifest
from ranwatch.bundle.store import check_replaceable, load_bundle, read_files, read_manifest
from ranwatch.errors import BundleError, WriteError

Status = Literal["replaced", "rolled-back", "rejected"]

MOST_KEPT: Mapping[Status, int] = {"replaced": 20, "rolled-back": 5, "rejected": 1}
_NAME = re.compile(r"(\d+)-([0-9a-f]+)(?:\.(rolled-back|rejected))?")


class KeptBundle(NamedTuple):
    number: int
    id: str
    status: Status
    folder: Path


class Hold(msgspec.Struct, frozen=True):
    """After a rollback, `retrain` does not replace this bundle for a while."""

    model: str
    until: float  # epoch seconds


class BundleHistory:
    def __init__(self, model: Path, folder: Path | None = None) -> None:
        self.model, real = model, Path(os.path.realpath(model))
        self.folder = folder or real.parent / f"{real.name}.history"
        if Path(os.path.realpath(self.folder)).is_relative_to(real):
            raise BundleError(
                f"--history {self.folder} is inside {model}, which each new bundle replaces. "
                "Give a folder outside it."
            )
        self._hold = self.folder / "hold.json"

    def live_id(self) -> str | None:
        """None if the model's folder holds no readable bundle."""
        try:
            return read_manifest(self.model).id
        except BundleError:
            return None

    def kept(self) -> list[KeptBundle]:
        """The newest first."""
        names = ((_NAME.fullmatch(path.name), path) for path in self.folder.glob("*-*"))
        found = (
            KeptBundle(int(name[1]), name[2], cast(Status, name[3] or "replaced"), path)
            for name, path in names
            if name
        )
        return sorted(found, reverse=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Only one program at a time decides which bundle is live."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            file = (self.folder / "bundles.lock").open("a")
        except OSError as error:
            raise WriteError(
                f"Cannot keep earlier bundles in {self.folder}: {error.strerror}. "
                "Give another folder with --history."
            ) from error
        with file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def install(self, files: Mapping[str, bytes], status: Status = "replaced") -> None:
        """Makes a bundle live, and keeps the one that was. Call it while `locked`."""
        check_replaceable(self.model)
        try:
            live = read_files(self.model)
        except BundleError:
            live = None  # the folder is empty, or its bundle cannot be read
        if live and live[1] != files:
            self.keep(*live, status)
        replace_folder(self.model, files)

    def keep(self, manifest: Manifest, files: Mapping[str, bytes], status: Status) -> Path:
        earlier = self.kept()
        suffix = "" if status == "replaced" else f".{status}"
        folder = (
            self.folder / f"{1 + (earlier[0].number if earlier else 0):04}-{manifest.id}{suffix}"
        )
        replace_folder(folder, files)
        others = [it for it in earlier if it.status == status and it.id != manifest.id]
        copies = [it for it in earlier if it.id == manifest.id]
        for unwanted in copies + others[MOST_KEPT[status] - 1 :]:
            shutil.rmtree(unwanted.folder)
        return folder

    def roll_back(self, to: str | None, hold_seconds: float) -> KeptBundle:
        """Makes the bundle `to` live. By default, the one that the live bundle replaced."""
        wanted = self._choose(to)
        load_bundle(wanted.folder)  # slow at first, so not under the lock
        with self.locked():
            files = read_files(wanted.folder)[1]
            self._write_hold(wanted.id, hold_seconds)  # first, in case of a crash in between
            self.install(files, "rolled-back" if wanted.status == "replaced" else "replaced")
            shutil.rmtree(wanted.folder, ignore_errors=True)
        return wanted

    def _choose(self, to: str | None) -> KeptBundle:
        live = self.live_id()
        kept = [it for it in self.kept() if it.id != live]
        for it in kept:
            if it.id == to or (to is None and it.status == "replaced"):
                return it
        if to is not None and to == live:
            raise BundleError(f"Model {to} is already live.")
        missing = "no earlier bundle" if to is None else f"no bundle {to}"
        advice = "`ranwatch rollback --list` shows those that it has."
        raise BundleError(
            f"{self.folder} holds {missing}. {advice if kept else 'Check --model and --history.'}"
        )

    def _write_hold(self, model: str, seconds: float) -> None:
        replace_file(self._hold, msgspec.json.encode(Hold(model, time.time() + seconds)))

    def held_until(self) -> float | None:
        """Epoch seconds, while a rollback protects the live bundle."""
        try:
            hold = msgspec.json.decode(self._hold.read_bytes(), type=Hold)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError as error:
            raise BundleError(
                f"{self._hold} is damaged: {error}. `ranwatch rollback --release` removes it."
            ) from error
        return hold.until if hold.until > time.time() and hold.model == self.live_id() else None

    def release(self) -> None:
        self._hold.unlink(missing_ok=True)
