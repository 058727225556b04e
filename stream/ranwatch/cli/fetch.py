"""`ranwatch fetch`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def fetch(
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="[NAME...]",
            help="The captures to download, or all. With no name, they are listed.",
        ),
    ] = None,
    out: Annotated[Path, Option(help="Each capture gets a folder in this one.")] = Path("captures"),
    base_url: Annotated[
        str, Option(help="The server to download from. It must serve OWNER/REPOSITORY/COMMIT/PATH.")
    ] = "https://raw.githubusercontent.com",
) -> None:
    """List the public captures, or download them from their makers' repositories."""
    from ranwatch.capture.public import CREDITS, download, files_of
    from ranwatch.progress import progress_bar

    chosen = CREDITS if not names or "all" in names else names
    for name, files in {name: files_of(name) for name in chosen}.items():
        credit, size = CREDITS[name], sum(file.size for file in files)
        print(f"{name}: {len(files)} files, {size / 1e6:.1f} MB\n  {credit.what}")
        print(f"  Made by: {credit.made_by}\n  Licence: {credit.licence}")
        print(f"  From:    https://github.com/{files[0].repository}", flush=True)
        if names:
            with progress_bar(name, size) as advance:
                new = sum(download(file, out, base_url, advance) for file in files)
            print(f"  In {out / name}: {new} downloaded, {len(files) - new} already there")
    if not names:
        print("\nDownload one with `ranwatch fetch NAME`, or `ranwatch fetch all`.")
