"""Runs one compilation in a worker process, which another thread can cancel."""

import base64
import json
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from translator.backend import cache
from translator.options import Options

_WORKER = Path(__file__).with_name("worker.py")
_MAX_MESSAGE = 4000


class CompileError(Exception):
    """LLVM refused the module, or crashed on it."""


class CancelledError(Exception):
    pass


@dataclass(frozen=True)
class Compiled:
    """Either the assembly or the object, whichever was asked for. `seconds` is the CPU time that it once took."""

    optimised_ir: str
    assembly: str
    object: bytes
    seconds: float


class Compilation:
    def __init__(self, ir: str, options: Options, as_object: bool = False, quick: bool = False) -> None:
        """`quick` leaves out the passes that are slowest on a huge block. The code is right, and a little worse."""
        request = {"ir": ir, "arch": options.arch, "opt_level": options.opt_level}
        request |= {"as_object": as_object, "quick": quick}
        self._request = json.dumps(request).encode() + b"\n"
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._cancelled = False

    def run(self) -> Compiled:
        """Waits for the result."""
        question = _WORKER.read_bytes() + self._request
        reply = cache.load(question)
        if reply is None:
            reply = self._ask_worker()
            cache.store(question, reply)
        fields = json.loads(reply)
        return Compiled(**fields | {"object": base64.b64decode(fields["object"])})

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            if self._process:
                self._process.kill()

    def _ask_worker(self) -> bytes:
        with tempfile.TemporaryFile() as errors:
            with self._lock:
                if self._cancelled:
                    raise CancelledError
                command = [sys.executable, "-P", str(_WORKER)]
                process = self._process = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors
                )
            assert process.stdin and process.stdout
            # If the worker is gone already, its status says why.
            with suppress(BrokenPipeError), process:
                process.stdin.write(self._request)
                process.stdin.flush()
                reply = process.stdout.read()
                process.wait()
            if self._cancelled:
                raise CancelledError
            if process.wait():
                errors.seek(0)
                raise CompileError(_explain(process.returncode, errors.read(_MAX_MESSAGE).decode(errors="replace")))
        return reply


def _explain(status: int, output: str) -> str:
    how = f"LLVM crashed ({signal.strsignal(-status)})" if status < 0 else "LLVM failed"
    return f"{how}: {output.strip()}" if output.strip() else how
