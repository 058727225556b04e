"""The public captures: who made each, and how to get its files by commit and checksum."""

import csv
import hashlib
import logging
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPException
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote
from urllib.request import urlopen

from ranwatch.errors import CaptureError

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Credit:
    what: str
    made_by: str
    licence: str


CREDITS = {
    "tractor": Credit(
        "srsRAN on the Colosseum emulator: a row for each UE every 250 ms, with no labels",
        "GENESYS Lab, Northeastern University (Groen, Belgiovine et al., TRACTOR, ICC 2024)",
        "MIT",
    ),
    "daisy-5g-jamming": Credit(
        "A real 5G cell, with and without a jammer",
        "DAI-Labor, TU Berlin, with HMF",
        "CC BY 4.0",
    ),
    "oran-sc-ad": Credit(
        "UE reports from a RAN simulator, some with anomaly labels",
        "O-RAN Software Community, ric-app-ad",
        "Apache-2.0",
    ),
    "oran-sc-qp": Credit(
        "Series of 39 cells, with no UEs",
        "O-RAN Software Community, ric-app-qp",
        "Apache-2.0",
    ),
    "nist-oran-kpm": Credit(
        "E2SM-KPM reports of 6 UEs, under 3GPP names",
        "NIST, O-RAN Testbed Automation",
        "public domain in the US",
    ),
}


@dataclass(frozen=True, slots=True)
class File:
    path: str  # below the folder of captures
    repository: str
    commit: str
    source_path: str
    size: int
    sha256: str


def files_of(name: str) -> list[File]:
    if name not in CREDITS:
        raise CaptureError(f'No capture is named "{name}". Choose from: {", ".join(CREDITS)}, all.')
    table = files(__package__).joinpath("files.tsv").read_text("utf-8").splitlines()
    return [
        File(path, repository, commit, source, int(size), sha256)
        for path, repository, commit, source, size, sha256 in csv.reader(table[1:], "excel-tab")
        if path.startswith(f"{name}/")
    ]


def download(file: File, folder: Path, base_url: str, advance: Callable[[int], None]) -> bool:
    """Puts the file in its place, whole and verified. False if it was there already."""
    target = folder / file.path
    if target.exists() and hashlib.sha256(target.read_bytes()).hexdigest() == file.sha256:
        advance(file.size)
        return False
    url = f"{base_url.rstrip('/')}/{file.repository}/{file.commit}/{quote(file.source_path)}"
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            content = response.read(file.size + 1)
    except (OSError, HTTPException, ValueError) as error:
        raise CaptureError(
            f"{url}: {getattr(error, 'reason', error)}.\n"
            "Check the network, or name a mirror with --base-url. A second run resumes."
        ) from None
    if hashlib.sha256(content).hexdigest() != file.sha256:
        raise CaptureError(
            f"{url}: the download does not have the checksum of the published file, and was not "
            "kept."
            "\nTry again, or name another mirror with --base-url."
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.part")
    partial.write_bytes(content)
    if target.exists():
        kept = target.replace(target.with_name(f"{target.name}.changed"))
        log.warning("%s was not the published file, and is kept as %s", target, kept.name)
    partial.replace(target)
    advance(file.size)
    return True
