"""Translates PTX to LLVM IR and gfx11 code. Only the names in `__all__` are promised to other programs."""

from translator.version import __version__

__all__ = ["__version__"]
