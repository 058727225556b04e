import gc
import shutil
import time
import weakref

import pytest
from msgspec.structs import replace

from ranwatch.bundle.history import MOST_KEPT, BundleHistory
from ranwatch.bundle.store import MANIFEST, demo_bundle, load_bundle, read_files, with_checksums
from ranwatch.cli import build
from ranwatch.engine.pipeline import Engine
from ranwatch.errors import BundleError
from ranwatch.simulator import Simulation, SimulationSettings


def install(history, number):
    manifest, files = read_files(demo_bundle())
    del files[MANIFEST]
    manifest, files = with_checksums(replace(manifest, trained_on={"records": number}), files)
    with history.locked():
        history.install(files)
    return manifest.id


@pytest.fixture
def history(tmp_path):
    return BundleHistory(tmp_path / "model")


def rollback(history, *flags):
    build()(["rollback", "--model", str(history.model), *flags], standalone_mode=False)
    return history.live_id()


def test_each_rollback_goes_one_step_further_back_and_can_be_undone(history, capsys):
    first, second, third = (install(history, number) for number in range(3))
    assert [rollback(history), rollback(history)] == [second, first]
    with pytest.raises(BundleError, match="no earlier bundle"):
        rollback(history)
    capsys.readouterr()
    rollback(history, "--list")
    listed = [line.split()[:2] for line in capsys.readouterr().out.splitlines()[:3]]
    assert listed == [[first, "live"], [second, "rolled-back"], [third, "rolled-back"]]
    assert rollback(history, "--to-model", third) == third


def test_a_bundle_that_was_rolled_back_is_skipped_on_the_way_back_from_a_later_one(history):
    good, _ = install(history, 0), install(history, 1)
    rollback(history)
    install(history, 2)
    assert rollback(history) == good


def test_the_hold_ends_with_its_time_a_release_or_another_bundle(history, monkeypatch):
    for number in range(4):
        install(history, number)
    rollback(history, "--hold", "2h")
    assert history.held_until() == pytest.approx(time.time() + 7200, abs=600)
    with monkeypatch.context() as patch:
        later = history.held_until() + 1
        patch.setattr(time, "time", lambda: later)
        assert history.held_until() is None
    rollback(history, "--release")
    assert history.held_until() is None
    rollback(history)
    assert history.held_until()
    install(history, 9)
    assert history.held_until() is None


def test_only_the_newest_bundles_are_kept_and_each_once(history):
    ids = [install(history, number) for number in range(MOST_KEPT["replaced"] + 3)]
    install(history, len(ids) - 1)
    assert [kept.id for kept in history.kept()] == ids[-2:1:-1]


def test_a_damaged_kept_bundle_does_not_go_live_and_a_damaged_live_one_can_be_replaced(history):
    first, _, third = (install(history, number) for number in range(3))
    (history.kept()[0].folder / "scorer.onnx").write_bytes(b"")
    with pytest.raises(BundleError, match="checksum"):
        rollback(history)
    assert history.live_id() == third
    (history.model / MANIFEST).write_text("{")
    assert rollback(history, "--to-model", first) == first


def test_the_history_cannot_be_inside_the_folder_that_is_replaced(tmp_path):
    model = shutil.copytree(demo_bundle(), tmp_path / "model")
    with pytest.raises(BundleError, match="outside it"):
        BundleHistory(model, model / "old")


def test_the_engine_of_a_replaced_bundle_is_freed_without_a_garbage_collection():
    engine = Engine(load_bundle(demo_bundle()))
    for records in Simulation(SimulationSettings(seconds=1, cells=1)).batches():
        engine.receive(records)
    parts = [weakref.ref(part) for part in (engine, engine.tracker, engine.detection)]
    gc.disable()
    try:
        del engine
        assert [part() for part in parts] == [None] * 3
    finally:
        gc.enable()
