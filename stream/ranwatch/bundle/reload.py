"""The bundle in use, and its replacement when a new one appears in the same folder."""

import logging
from importlib.metadata import version
from pathlib import Path

from ranwatch.bundle.store import Bundle, load_bundle
from ranwatch.engine.pipeline import Engine
from ranwatch.errors import BundleError
from ranwatch.settings import LineSettings
from ranwatch.terminal import printable

log = logging.getLogger(__name__)


class LiveModel:
    def __init__(self, folder: Path, lines: LineSettings, cell_timeout_seconds: float) -> None:
        self._folder = folder
        self._settings = (lines.line, lines.by_cell(), cell_timeout_seconds)
        self._rules = f"{version('ranwatch')} {lines.line} {sorted(lines.by_cell().items())}"
        self._rules += f" {cell_timeout_seconds}"
        self._stamp = self._folder_state()
        self.bundle = load_bundle(folder)
        self.refused = False  # the folder holds something other than the bundle in use

    @property
    def method(self) -> str:
        """Identifies everything that decides which incidents the same records would open."""
        return f"{self.bundle.manifest.id} {self._rules}"

    def new_engine(self) -> Engine:
        return Engine(self.bundle, *self._settings)

    def reload(self) -> bool:
        """True when another bundle is now in use. One that does not fit is refused, once."""
        if (stamp := self._folder_state()) == self._stamp:
            return False
        self._stamp = stamp
        old = self.bundle.manifest.id
        try:
            self.bundle = self._checked(load_bundle(self._folder))
        except BundleError as error:
            log.error(
                "Model %s keeps running. The new one is refused: %s", old, printable(str(error))
            )
            self.refused = True
            return False
        self.refused = False
        if self.bundle.manifest.id != old:
            log.info(
                "Model %s takes over from %s. All windows are kept.", self.bundle.manifest.id, old
            )
        return self.bundle.manifest.id != old

    def _checked(self, bundle: Bundle) -> Bundle:
        old, new = self.bundle.manifest, bundle.manifest
        if new.kpis != old.kpis:
            raise BundleError(
                f"its KPIs are {','.join(new.kpis)}, not {','.join(old.kpis)}. "
                "Restart the worker to use it. All windows then start empty."
            )
        if new.window != old.window:
            raise BundleError(
                f"its window is {new.window}, not {old.window}. "
                "Restart the worker to use it. All windows then start empty."
            )
        return bundle

    def _folder_state(self) -> list[tuple[str, int, int, int]]:
        """Changes whenever a file in the folder does, so a half-copied bundle is tried again."""
        try:
            stats = {path.name: path.stat() for path in self._folder.iterdir()}
        except OSError:
            return []
        return sorted((name, s.st_ino, s.st_size, s.st_mtime_ns) for name, s in stats.items())
