"""Reads the log that ZLUDA's trace leaves beside the modules that it dumps, for how each kernel was launched."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from translator.errors import InputError
from translator.options import LARGEST_BLOCK, Options
from translator.ptx.matrices import WARP_SIZE
from translator.source import blaming, stamp_of, text_stream

_LOG = "log.txt"
_MODULE = re.compile(r"module_([0-9]{1,10})")
#: The runtime loads its modules through private tables, whose functions the log writes as `{TABLE}::name`.
_CALL = re.compile(r"(?:\[ZLUDA_TRACE\] )?(?:\{\w+\}::)?(\w+)\(")
_SAVED = re.compile(rf"(?:\[ZLUDA_TRACE\] )? +Saved module to {_MODULE.pattern}")
_LOADS = ("cuModuleLoad", "cuLibraryLoad", "get_module_from_cubin")
_LAUNCHES = ("cuLaunchKernel", "cuLaunchCooperativeKernel")
_ARGUMENT = re.compile(r'(\w+): "?([\w$]+)')
_LONGEST_LINE = 2**17


@dataclass(frozen=True)
class Traced:
    """All the launches of a kernel. The block's threads and its dynamic shared memory are the most that any had."""

    launches: int = 0
    warps: int = 0
    threads: int = 0
    dynamic_shared: int = 0
    #: The number of the load that it came from, which is in its file's name. None if the log does not say.
    load: int | None = None

    def __add__(self, other: "Traced") -> "Traced":
        return Traced(
            self.launches + other.launches,
            self.warps + other.warps,
            max(self.threads, other.threads),
            max(self.dynamic_shared, other.dynamic_shared),
            other.load,
        )

    def bounding(self, options: Options) -> Options:
        """A bound that the user gave stands."""
        return replace(options, max_block=self.threads) if options.max_block == "auto" else options

    def as_json(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in ("launches", "warps", "threads", "dynamic_shared")}


class _Function(NamedTuple):
    load: int | None
    name: str


def load_of(path: str) -> int | None:
    """The trace counts the program's loads, and the files of one fatbin have the same number."""
    found = _MODULE.match(Path(path).name)
    return int(found[1]) if found else None


def traced_beside(path: str, kernel: str) -> Traced | None:
    """A launch whose module the log does not name counts for every kernel of that name."""
    log, load = Path(path).parent / _LOG, load_of(path)
    if load is None or not (stamp := stamp_of(log)):
        return None
    launched = _read(log, stamp)
    return total_of(launched.get(_Function(origin, kernel)) for origin in (None, load))


def total_of(parts: Iterable[Traced | None]) -> Traced | None:
    total = sum(filter(None, parts), Traced())
    return total if total.launches else None


@lru_cache(maxsize=8)
def _read(log: Path, stamp: tuple[int, ...]) -> dict[_Function, Traced]:
    reader = _LogReader()
    with blaming(str(log)):
        try:
            with log.open("rb") as stream, text_stream(stream) as text:
                while line := text.readline(_LONGEST_LINE):
                    reader.read(line)
        except OSError as error:
            raise InputError(f"cannot read the log: {error.strerror}") from None
    return reader.launched


class _LogReader:
    """Follows the driver's handles from a load to its launches. A handle that is used again means what it last did."""

    def __init__(self) -> None:
        self.launched: dict[_Function, Traced] = {}
        self._loads: dict[str, int | None] = {}
        self._functions: dict[str, _Function | None] = {}
        #: The handle that the last call gave, if that was a load. The names of its files follow it.
        self._loading: str | None = None

    def read(self, line: str) -> None:
        """A call that the driver makes to itself is indented, and so is not counted twice."""
        if call := _CALL.match(line):
            self._loading = None
            if line.rstrip().endswith("-> CUDA_SUCCESS"):
                self._follow(call[1], line)
        elif self._loading and (saved := _SAVED.match(line)):
            self._loads[self._loading] = int(saved[1])

    def _follow(self, call: str, line: str) -> None:
        if not call.startswith((*_LOADS, *_LAUNCHES, "cuModuleGetFunction", "cuLibraryGet", "cuKernelGetFunction")):
            return
        given = dict(_ARGUMENT.findall(line))

        def first_of(*names: str) -> str:
            return next((given[name] for name in names if name in given), "")

        if call.startswith(_LAUNCHES):
            self._count(given)
        elif call.startswith(_LOADS):
            self._loading = first_of("module", "library", "result")
            self._loads[self._loading] = None
        elif call == "cuLibraryGetModule":
            self._loads[first_of("pMod")] = self._loads.get(first_of("library"))
        elif call == "cuKernelGetFunction":
            self._functions[first_of("pFunc")] = self._functions.get(first_of("kernel"))
        elif call in ("cuModuleGetFunction", "cuLibraryGetKernel"):
            load = self._loads.get(first_of("hmod", "library"))
            self._functions[first_of("hfunc", "pKernel")] = _Function(load, first_of("name"))

    def _count(self, given: Mapping[str, str]) -> None:
        blocks = math.prod(_number(given, f"gridDim{axis}") for axis in "XYZ")
        threads = math.prod(_number(given, f"blockDim{axis}") for axis in "XYZ")
        if (function := self._functions.get(given.get("f", ""))) and 0 < threads <= LARGEST_BLOCK:
            warps = blocks * -(-threads // WARP_SIZE)
            launch = Traced(1, warps, threads, _number(given, "sharedMemBytes"), function.load)
            self.launched[function] = self.launched.get(function, Traced()) + launch


def _number(given: Mapping[str, str], name: str) -> int:
    return int(text) if re.fullmatch(r"[0-9]{1,10}", text := given.get(name, "")) else 0
