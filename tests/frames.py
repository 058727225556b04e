"""Reads a message of results, whether it is JSON or a frame."""

import json

import msgspec
import numpy as np

_TYPES = {"cluster": int, "anomaly": bool, "unusual": bool}


def unpacked(payload):
    """The JSON objects that a message stands for."""
    if payload[0] < 0x80:
        return [json.loads(payload)]
    frame = msgspec.msgpack.decode(payload)
    rows = np.frombuffer(frame["values"], "<f4").reshape(len(frame["ues"]), -1).tolist()
    return [
        {"ts": frame["ts"], "cell": frame["cell"], "ue": ue, "model": frame["model"]}
        | {
            name: None if value != value else _TYPES.get(name, float)(value)
            for name, value in zip(frame["fields"], row, strict=True)
        }
        for ue, row in zip(frame["ues"], rows, strict=True)
    ]
