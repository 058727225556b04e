import threading

from ranwatch.worker.watchdog import BUSY_SECONDS, UNHEALTHY_SECONDS, Watchdog


def test_computing_counts_as_a_stall_only_once_it_seems_endless(caplog):
    watchdog = Watchdog()
    watchdog.thread_id = threading.get_ident()
    for _ in range(BUSY_SECONDS):
        watchdog.note_no_progress(1, cpu_seconds=0.1)
    assert (watchdog.stalled_seconds, caplog.messages) == (0, [])
    for _ in range(UNHEALTHY_SECONDS):
        watchdog.note_no_progress(1, cpu_seconds=1)
    assert [record.levelname for record in caplog.records] == ["WARNING", "ERROR"]
    assert "no progress for 300 s" in caplog.messages[-1]
    watchdog.note_progress()
    watchdog.note_no_progress(1, cpu_seconds=1)
    assert watchdog.stalled_seconds == 0
