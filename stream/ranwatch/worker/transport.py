"""A Faust transport on librdkafka that delivers one event for each fetched batch.

Faust's own transports cost some 26 µs an event, acknowledge a record even when the agent raises
on it, and commit without checking that the output arrived. Here Faust only routes batches: the
offsets belong to `Fetching` and the worker. This is the one module that knows Faust's internals,
including the private abstract methods of its consumer; a test pins what it relies on.
"""

import asyncio
from collections.abc import Iterable
from typing import Any, NoReturn

import faust
from faust.tables import TableManager
from faust.transport import base
from faust.types import TP, Message
from mode import Service

from ranwatch.worker.fetching import Fetching


def _unused(*_: Any, **__: Any) -> NoReturn:
    raise NotImplementedError("the batch transport serves no tables, and keeps its own offsets")


class Consumer(base.Consumer):
    fetching: Fetching  # set by the app

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._subscribed = asyncio.Event()
        self._acknowledged = asyncio.Event()
        self._route = TP("", 0)

    async def subscribe(self, topics: Iterable[str]) -> None:
        (topic,) = topics
        self._route = TP(topic, 0)  # a batch spans partitions, so Faust is shown only one
        self.fetching.subscribe()
        await self.app.topics.on_partitions_assigned({self._route})
        self.app.flow_control.resume()
        self._subscribed.set()

    @Service.task
    async def _deliver(self) -> None:
        """Fetches on the event loop's thread, which has no other work: a second thread would
        only add two hand-overs to each record's latency."""
        await self._subscribed.wait()
        while not self.app.should_stop:
            if batch := self.fetching.fetch():
                self._acknowledged.clear()
                message = Message(*self._route, 0, 0.0, 0, None, None, batch, None)  # type: ignore[arg-type]
                message.generation_id = self.app.consumer_generation_id  # or Faust skips it
                await self.callback(message)
                await self._acknowledged.wait()
            else:
                await asyncio.sleep(0)

    def ack(self, message: Message) -> bool:
        self._acknowledged.set()
        return True

    def track_message(self, message: Message) -> None:
        """Only one batch is ever in flight."""

    async def commit(self, *_: Any, **__: Any) -> bool:
        return False

    def assignment(self) -> set[TP]:
        return set()

    highwater = highwaters = earliest_offsets = position = topic_partitions = _unused
    seek_wait = seek_to_committed = key_partition = create_topic = _unused
    _seek = _getmany = _commit = _to_message = _new_topicpartition = _unused


class Transport(base.Transport):
    Consumer = Consumer
    driver_version = "librdkafka"


class BatchSchema(faust.Schema):
    """Passes a batch through undecoded."""

    def loads_value(self, app: Any, message: Message, **_: Any) -> Any:
        return message.value


class NoTables(TableManager):
    """State is checkpointed by the worker, so there are no changelogs to wait for."""

    async def on_start(self) -> None: ...

    async def on_stop(self) -> None: ...

    async def wait_until_tables_registered(self) -> None: ...


class BatchApp(faust.App):
    """Faust with every default turned off that would listen, write or read the environment."""

    def __init__(self, name: str, fetching: Fetching) -> None:
        super().__init__(
            name,
            broker="ranwatch://",
            env={},
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_wait_empty=False,
            TableManager=NoTables,
        )
        self.finalize()
        self.consumer.fetching = fetching  # type: ignore[attr-defined]

    async def on_first_start(self) -> None:
        """Faust would make a data folder in the working directory."""
