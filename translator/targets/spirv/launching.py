"""Runs a launch on an OpenCL device, in a process of its own, since a kernel may crash it or never end."""

import pickle
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from translator.errors import InputError, LaunchError, LimitError, RunError
from translator.execute.grid import Buffers, Limits, WarpId
from translator.execute.lanes import Array
from translator.execute.launch import Launch
from translator.execute.observer import AssemblyInstruction, Observer
from translator.execute.printing import Printed
from translator.execute.reference.storage import lay_out
from translator.execute.results import AssemblyRun
from translator.options import DEFAULT_LIMIT
from translator.processes import Child
from translator.targets.interface import Code
from translator.targets.spirv import builtins
from translator.targets.spirv.builtins import HEADER_WORDS, RECORD_WORDS, SIZE_BITS
from translator.targets.spirv.listing import list_spirv, shared_bytes_in
from translator.targets.spirv.memory import SHARED_BYTES

_WORKER = Path(__file__).with_name("worker.py")
#: A device counts no instructions, so the limit stands for a time. The driver gets some more, to compile.
_INSTRUCTIONS_A_SECOND, _SECONDS_TO_BUILD = 200_000, 600
_LOG_WORDS = 2**26


def run_on_device(
    code: Code, launch: Launch, limits: Limits, observer: Observer[AssemblyInstruction] | None, device: int
) -> AssemblyRun:
    if launch.variables:
        raise LaunchError("OpenCL's host cannot set a module's variables")
    static, has_dynamic = shared_bytes_in(code.text)
    if has_dynamic and (needed := static + launch.dynamic_shared) > SHARED_BYTES:
        raise LaunchError(f"the launch needs {needed} bytes of shared memory, and a block can have {SHARED_BYTES}")
    buffers, log = Buffers(launch), np.zeros(HEADER_WORDS, np.uint32)
    log[builtins.ROOM] = _LOG_WORDS if observer else HEADER_WORDS
    parameters, pointers = bytearray(), dict[int, str]()
    for start, argument in zip(lay_out(code.parameters)[0].values(), launch.arguments, strict=True):
        parameters = parameters.ljust(start, b"\0")[:start] + argument.contents
        pointers |= {start + offset: name for offset, name in argument.pointers.items()}
    job = {
        "device": device,
        "binary": code.binary,
        "kernel": code.kernel,
        "grid": launch.grid,
        "threads": launch.threads,
        "offsets": (sum(size << SIZE_BITS * axis for axis, size in enumerate(launch.block)), launch.dynamic_shared),
        "buffers": {name: region.bytes for name, region in buffers.regions.items()},
        "parameters": bytes(parameters),
        "pointers": pointers,
        "log": (log, int(log[builtins.ROOM])),
    }
    reply = _ask_worker(job, limits)
    if reply["log"][builtins.TRAPPED]:
        raise RunError("the kernel trapped")
    _take_back(buffers, reply["buffers"], reply["addresses"])
    if observer:
        _replay(reply["log"], observer)
    return AssemblyRun(buffers, list_spirv(code.text, code.source_map), Counter(), Counter(), Printed())


def _ask_worker(job: dict[str, Any], limits: Limits) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        folder, seconds = Path(name), max(1, (limits.instructions or DEFAULT_LIMIT) // _INSTRUCTIONS_A_SECOND)
        (folder / "job").write_bytes(pickle.dumps(job))
        command = [sys.executable, "-P", str(_WORKER), name]
        with (folder / "output").open("wb") as output, Child(command, stdout=output, scratch=name) as worker:
            _wait(worker, folder / "started", seconds, limits)
        if not (folder / "reply").exists():
            how = signal.strsignal(-worker.returncode) if worker.returncode < 0 else f"status {worker.returncode}"
            last = (folder / "output").read_text(errors="replace").strip().rpartition("\n")[2]
            if (folder / "started").exists():
                why = last or "An access may be out of bounds."
                raise RunError(f"the kernel crashed the OpenCL runtime ({how}). {why}")
            raise RunError(f"the OpenCL runtime crashed before the launch ({how}). {last}".strip(), is_ours=True)
        reply: dict[str, Any] = pickle.loads((folder / "reply").read_bytes())
    if "refusal" in reply:
        raise InputError(reply["refusal"])
    if "failure" in reply:
        raise RunError(reply["failure"], is_ours=True)
    return reply


def _wait(worker: Child, started: Path, seconds: int, limits: Limits) -> None:
    deadline, is_running = time.monotonic() + _SECONDS_TO_BUILD, False
    while worker.poll() is None:
        limits.progress(0, 1, 0)
        if not is_running and (is_running := started.exists()):
            deadline = time.monotonic() + seconds
        if time.monotonic() > deadline and is_running:
            raise LimitError(
                f"still running after {seconds} s; --limit allows a second for each {_INSTRUCTIONS_A_SECOND}"
            )
        if time.monotonic() > deadline:
            raise RunError(f"the OpenCL runtime has not built the kernel in {_SECONDS_TO_BUILD} s", is_ours=True)
        time.sleep(0.02)


def _take_back(buffers: Buffers, contents: dict[str, Array], addresses: dict[str, int]) -> None:
    """A pointer that the kernel has stored becomes the one that our other executors would have."""
    for name, region in buffers.regions.items():
        old, new = (data[: region.size // 8 * 8].view(np.uint64) for data in (region.bytes, contents[name]))
        changed = np.flatnonzero(old != new)
        for target, address in addresses.items():
            inside = changed[new[changed] - np.uint64(address) <= buffers.regions[target].size]
            new[inside] += np.uint64((buffers.regions[target].address - address) % 2**64)
        region.bytes[:] = contents[name]


def _replay(log: Array, observer: Observer[AssemblyInstruction]) -> None:
    at, end = HEADER_WORDS, HEADER_WORDS + int(log[builtins.USED])
    if end >= _LOG_WORDS:
        raise LimitError(f"out of room for its results, which take more than {4 * _LOG_WORDS >> 20} MiB")
    while at < end:
        number, x, y, z, warp, mask, sizes = log[at : at + RECORD_WORDS].tolist()
        ends = np.cumsum([size for size in sizes.to_bytes(4, "little") if size])
        rows = log[at + RECORD_WORDS :][: 32 * ends[-1]].reshape(32, -1)
        at += RECORD_WORDS + rows.size
        if observer.watches(probe := AssemblyInstruction("probe", 0, 0, number)):
            observer.issued(
                WarpId((x, y, z), warp), probe, mask, [part.copy() for part in np.split(rows, ends[:-1], 1)].copy
            )
