"""Translates PTX to LLVM IR and Radeon code, and runs both on the CPU. docs/python.md is the manual.

Only the names in `__all__` are promised to other programs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from translator.errors import CompileError, Error, GapError, InputError, MissingWaitError, RunError
from translator.options import Options, Veto
from translator.tensor_maps import encode_tensor_map
from translator.version import __version__

__all__ = [
    "CompileError", "Error", "ForeignKernel", "GapError", "InputError", "Kernel", "Launch", "MissingWaitError",
    "Module", "Options", "Profile", "Run", "RunError", "Values", "Verification", "Veto", "__version__",
    "encode_tensor_map", "load", "load_all", "load_assembly", "profile", "run", "translate", "values", "verify",
]  # fmt: skip

if TYPE_CHECKING:
    from translator.api.foreign import ForeignKernel, load_assembly
    from translator.api.inspecting import Values, values
    from translator.api.loading import load, load_all
    from translator.api.profiling import Profile, profile
    from translator.api.running import Run, run
    from translator.api.translating import Kernel, translate
    from translator.api.verifying import Verification, verify
    from translator.execute.launch import Launch
    from translator.ptx.module import Module
else:
    # These load when they are first used, since NumPy alone would double the time that a command takes to start.
    _HOMES = {
        **dict.fromkeys(("load", "load_all"), "api.loading"),
        **dict.fromkeys(("ForeignKernel", "load_assembly"), "api.foreign"),
        **dict.fromkeys(("Profile", "profile"), "api.profiling"),
        **dict.fromkeys(("Run", "run"), "api.running"),
        **dict.fromkeys(("Kernel", "translate"), "api.translating"),
        **dict.fromkeys(("Verification", "verify"), "api.verifying"),
        **dict.fromkeys(("Values", "values"), "api.inspecting"),
        "Launch": "execute.launch",
        "Module": "ptx.module",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
