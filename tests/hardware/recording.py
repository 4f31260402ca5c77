"""Kernels with what an NVIDIA GPU made of them. A recording holds their PTX and inputs too, so it stands alone."""

import io
import json
import lzma
from pathlib import Path
from typing import NamedTuple

import numpy as np

from translator.execute.launch import Launch

RECORDING = Path(__file__).with_name("recording.xz")


class Probe(NamedTuple):
    text: str
    launch: Launch
    #: If it has any, its buffer `data` has a row for each of these: an opcode, a type, and whether it is a result.
    rows: tuple = ()


def save(path, device, probes, results):
    """Only what a kernel changed is stored a second time."""
    index, stream = {}, io.BytesIO()
    for name, probe in probes.items():
        arrays = probe.launch.arrays_in_use()
        changed = [buffer for buffer, after in results[name].items() if after.tobytes() != arrays[buffer].tobytes()]
        index[name] = [probe.text, probe.launch.description, probe.rows, list(arrays), changed]
        for array in [*arrays.values(), *(results[name][buffer] for buffer in changed)]:
            np.save(stream, array)
    header = json.dumps({"device": device, "probes": index}).encode()
    path.write_bytes(lzma.compress(header + b"\n" + stream.getvalue()))


def load(path=RECORDING):
    """The device, the probes by name, and each one's buffers afterwards."""
    stream = io.BytesIO(lzma.decompress(path.read_bytes()))
    header = json.loads(stream.readline())
    probes, results = {}, {}
    for name, (text, description, rows, inputs, changed) in header["probes"].items():
        arrays = {buffer: np.load(stream) for buffer in inputs}
        probes[name] = Probe(text, Launch(description, arrays), rows)
        results[name] = arrays | {buffer: np.load(stream) for buffer in changed}
    return header["device"], probes, results
