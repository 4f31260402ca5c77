"""Translates PTX to LLVM IR and Radeon code. Only the names in `__all__` are promised to other programs."""

from translator.tensor_maps import encode_tensor_map
from translator.version import __version__

__all__ = ["__version__", "encode_tensor_map"]
