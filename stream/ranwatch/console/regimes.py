"""Describes the regimes. Loading a whole bundle would import the engine, which is large."""

from pathlib import Path

import msgspec

from ranwatch.errors import BundleError


class _Regime(msgspec.Struct):
    description: str


class _Manifest(msgspec.Struct):
    id: str
    regimes: list[_Regime]


def descriptions(model: Path) -> dict[tuple[str, int], str]:
    """The descriptions by bundle id and regime number, since each model numbers its own."""
    if model.is_dir() and not any(model.iterdir()):  # the first bundle has not arrived yet
        return {}
    path = model / "manifest.json"
    try:
        manifest = msgspec.json.decode(path.read_bytes(), type=_Manifest)
    except (OSError, ValueError) as error:
        raise BundleError(f"Cannot read {path}: {error}. Give a bundle's folder.") from error
    return {(manifest.id, number): it.description for number, it in enumerate(manifest.regimes)}
