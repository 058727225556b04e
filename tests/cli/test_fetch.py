"""Against a server on loopback that is laid out as GitHub's is."""

from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import unquote

import pytest

from ranwatch.capture.public import CREDITS, files_of
from tests.commands import ranwatch

FILES = [file for name in CREDITS for file in files_of(name)]


@pytest.fixture
def mirror(monkeypatch):
    """A dict of what it serves, by a file's place among the captures."""
    places = {f"/{it.repository}/{it.commit}/{it.source_path}": it.path for it in FILES}
    served = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content = served.get(places.get(unquote(self.path)))
            self.send_response(200 if content else 404)
            self.end_headers()
            self.wfile.write(content or b"")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever).start()
        monkeypatch.setenv("RANWATCH_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield served
        server.shutdown()


def test_fetch_alone_lists_each_capture_with_its_credit_and_licence(mirror, tmp_path):
    shown = ranwatch("fetch", cwd=tmp_path).stdout
    for name, credit in CREDITS.items():
        assert all(text in shown for text in (name, credit.made_by, credit.licence))
    assert not list(tmp_path.iterdir())


def test_fetch_all_lays_out_every_file_and_a_second_run_replaces_only_what_changed(
    mirror, captures, tmp_path
):
    mirror.update({it.path: (captures / it.path).read_bytes() for it in FILES})
    ranwatch("fetch", "all", cwd=tmp_path)
    folder = tmp_path / "captures"
    found = [it for it in folder.rglob("*") if it.is_file()]
    assert {str(it.relative_to(folder)): it.read_bytes() for it in found} == mirror

    (folder / "oran-sc-qp/cells.csv").write_text("my edit")
    assert "1 downloaded, 1 already there" in ranwatch("fetch", "oran-sc-qp", cwd=tmp_path).stdout
    assert (folder / "oran-sc-qp/cells.csv").read_bytes() == mirror["oran-sc-qp/cells.csv"]
    assert (folder / "oran-sc-qp/cells.csv.changed").read_text() == "my edit"


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("oran-sc-qp", b"another file", "checksum"),
        ("oran-sc-qp", None, "Not Found"),
        ("oran", None, "Choose from: tractor"),
    ],
)
def test_what_is_not_the_published_file_is_not_kept(name, content, said, mirror, tmp_path):
    mirror.update({it.path: content for it in FILES})
    assert said in ranwatch("fetch", name, "--out", tmp_path, status=1).stderr
    assert not list(tmp_path.iterdir())
