"""Faust as its tutorial has it: aiokafka, and one event and one inference for each message.

The windows are in a dict, which is cheaper than a Faust table and is not recovered.
"""

import asyncio

import faust

from benchmarks.peers.job import CHECKPOINT_SECONDS, Job, read_arguments, reduce_garbage_collection
from benchmarks.peers.windows import PackedWindows


async def main() -> None:
    arguments = read_arguments()
    job = Job(arguments.model, arguments.frames)
    windows = PackedWindows(job)
    app = faust.App(
        arguments.group,
        broker=f"kafka://{arguments.broker}",
        datadir=arguments.state,
        key_serializer="raw",
        value_serializer="raw",
        broker_commit_interval=CHECKPOINT_SECONDS,
        producer_linger=0.001,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )
    scores = app.topic(arguments.scores)

    async def score(payloads):
        states: dict[tuple[str, str], bytes] = {}
        async for payload in payloads:
            record = job.decode(payload)
            if state := windows.slide(states.get((record.cell, record.ue)), record):
                states[record.cell, record.ue] = state
                [cell], [result] = windows.score([record], [state])
                await scores.send(key=cell.encode(), value=result)

    async def score_frames(payloads):
        states: dict[str, dict[str, bytes]] = {}
        async for payload in payloads:
            frame = job.decode(payload)
            if moved := windows.slide_frame(states.setdefault(frame.cell, {}), frame):
                [cell], [results] = windows.score([frame], [moved])
                await scores.send(key=cell.encode(), value=results)

    app.agent(app.topic(arguments.topic))(score_frames if arguments.frames else score)
    await app.start()
    reduce_garbage_collection()
    await app.wait_until_stopped()


if __name__ == "__main__":
    asyncio.run(main())
