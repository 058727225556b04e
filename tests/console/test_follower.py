"""The console beside topics that change, and a broker that goes away."""

import signal

from ranwatch.actions import now_ms
from ranwatch.console import follower, states
from ranwatch.kafka.topics import ensure_topics
from ranwatch.settings import KafkaSettings
from tests.console.building import console, incident, publish, summary
from tests.servers.process import eventually
from tests.worker.rig import Rig


def ids(site):
    return {event["id"] for event in site.incidents()}


def test_an_incident_goes_when_its_topic_deletes_it(rig, tmp_path):
    publish(rig, incident("old", ue="imsi-1"))
    with console(rig.kafka, tmp_path) as site:
        site.shows("/incidents/old", "imsi-1")
        rig.delete_records(rig.kafka.incidents_topic)
        publish(rig, incident("new"))
        eventually(lambda: ids(site) == {"new"})


def test_a_store_is_resumed_for_its_own_topics_and_rebuilt_for_others(rig, tmp_path, monkeypatch):
    publish(rig, incident("first"), *map(summary, range(3)))
    with console(rig.kafka, tmp_path) as site:
        site.shows("/", "Live")
    read, add = [], follower.Ingest.add
    monkeypatch.setattr(
        follower.Ingest,
        "add",
        lambda self, kind, batch: read.extend(batch) or add(self, kind, batch),
    )
    publish(rig, incident("second"), summary(3))
    with console(rig.kafka, tmp_path) as site:
        site.shows("/", "Live")
        assert (ids(site), len(read)) == ({"first", "second"}, 2)

    with Rig(rig.kafka.broker, tmp_path / "other") as other:  # with more at the same offsets
        publish(other, *(incident(f"i{n}") for n in range(3)), summary(cell="c2"))
        with console(other.kafka, tmp_path) as site:
            site.shows("/", "1 of 2 cells")
            assert ids(site) == {"i0", "i1", "i2"}
            assert "too few summaries" in site.request("/cells/c1").text


def test_a_long_backlog_of_summaries_is_read_from_near_its_end(rig, tmp_path, monkeypatch):
    monkeypatch.setattr(follower, "MOST_BACKLOG", 5)
    publish(rig, *map(summary, range(20)))
    with console(rig.kafka, tmp_path) as site:
        assert "12:26:55 12:26:59" in site.shows("/cells/c1", "Live").text


def test_old_summaries_are_not_shown_as_healthy_unless_the_period_is_long(rig, tmp_path):
    publish(rig, summary(), timestamp=now_ms() - 60_000)
    with console(rig.kafka, tmp_path) as site:
        page = site.shows("/", "The last cell summary arrived")
        assert (
            "No worker is reporting" in page.text and "1 Unknown 0 Learning 0 Healthy" in page.text
        )
    publish(rig, summary(cell="hourly", interval_ms=3_600_000), timestamp=now_ms() - 50_000)
    with console(rig.kafka, tmp_path) as site:
        site.shows("/", "1 Silent 0 In maintenance 0 Learning 1 Healthy")


def test_it_waits_for_topics_and_says_when_kafka_stops_answering(kafka, rig, tmp_path, monkeypatch):
    monkeypatch.setattr(states, "_SILENT_MS", 3_600_000)
    rig.kafka = KafkaSettings(broker=kafka.address, output_prefix=f"{rig.name}-later", partitions=1)
    with console(rig.kafka, tmp_path) as site:
        site.shows("/", f"Topic {rig.kafka.incidents_topic} is missing")
        ensure_topics(rig.kafka, [rig.kafka.incidents_topic, rig.kafka.cells_topic])
        publish(rig, summary())
        site.shows("/", "The cell is healthy")
        with monkeypatch.context() as patch:
            patch.setattr(follower, "_PATIENCE_SECONDS", 0.5)
            kafka.process.send_signal(signal.SIGSTOP)  # briefly: other tests share it
            try:
                page = site.shows("/", "The console cannot read from Kafka")
            finally:
                kafka.process.send_signal(signal.SIGCONT)
        assert "0 Healthy" in page.text and site.request("/healthz").status == 200
        site.shows("/", "The cell is healthy")
