"""What an assembly says of its kernels, in their descriptors and in the code object's metadata."""

import re
from collections.abc import Container
from functools import lru_cache
from typing import NamedTuple

from translator.errors import InputError

_KERNELS = re.compile(r"^amdhsa\.kernels:.*?(?=^[^-\s]|\Z|^\s*\.end_amdgpu_metadata)", re.MULTILINE | re.DOTALL)
_DESCRIPTOR = re.compile(
    r'^[ \t]*\.amdhsa_kernel\s+"?([^\s";]+)(.*?)^[ \t]*\.end_amdhsa_kernel', re.DOTALL | re.MULTILINE
)
_DIRECTIVE = re.compile(r"^[ \t]*\.amdhsa_(\w+)[ \t]+(.*?)[ \t]*(?:;|//|$)", re.MULTILINE)
_NUMBER = re.compile(r"0x[0-9a-fA-F]+|\d+")
#: LLVM leaves these as expressions if they depend on other functions. The metadata has what we need of them.
_MAY_BE_EXPRESSIONS = re.compile(
    r"next_free_|accum_offset|reserve_|\w*private_segment|uses_dynamic|inst_pref|named_bar"
)
_TARGET = re.compile(r"^[ \t]*(?:\.amdgcn_target|amdhsa\.target:).*?\b(gfx[0-9a-f]+)", re.MULTILINE)
#: What the assembler takes for a directive that is left out, where that is not 0.
_DEFAULTS = {"system_sgpr_workgroup_id_x": 1, "float_denorm_mode_16_64": 3, "workgroup_processor_mode": 1}
#: The values that the hardware or the descriptor has room for. Any other setting has 32 bits.
_ALLOWED: dict[str, Container[int]] = {
    "wavefront_size": (32, 64),
    "vgpr_count": range(513),
    "user_sgpr_count": range(33),
    "system_vgpr_workitem_id": range(3),
    "float_denorm_mode_32": range(4),
    "float_denorm_mode_16_64": range(4),
    "float_round_mode_32": range(4),
    "float_round_mode_16_64": range(4),
    "max_flat_workgroup_size": range(1, 1025),
    "kernarg_segment_size": range(2**20),
    "private_segment_fixed_size": range(2**24),
}


class Parameter(NamedTuple):
    kind: str
    offset: int
    size: int


class Settings(dict[str, int]):
    def __missing__(self, name: str) -> int:
        return _DEFAULTS.get(name, 0)


class KernelMetadata(NamedTuple):
    #: By their names without `.amdhsa_` or the dot.
    settings: Settings
    parameters: list[Parameter]


def gpu_of(assembly: str) -> str | None:
    return found[1] if (found := _TARGET.search(assembly)) else None


def _settings_of(descriptor: str) -> Settings:
    settings = Settings()
    for name, value in _DIRECTIVE.findall(descriptor):
        if _NUMBER.fullmatch(value):
            settings[name] = int(value, 0)
        elif not _MAY_BE_EXPRESSIONS.match(name):
            raise InputError(f".amdhsa_{name} is read only as a plain number, and not as {value}")
    return settings


@lru_cache(maxsize=4)
def kernels_of(assembly: str) -> dict[str, KernelMetadata]:
    import yaml  # The first verdicts need not wait for it.

    descriptors, kernels = dict(_DESCRIPTOR.findall(assembly)), {}
    if not (document := _KERNELS.search(assembly)):
        raise InputError("the assembly has no amdhsa.kernels in its metadata, so its arguments are not known")
    try:
        for entry in yaml.load(document[0], yaml.CBaseLoader)["amdhsa.kernels"]:
            name = entry[".symbol"].removesuffix(".kd")
            settings = _settings_of(descriptors[name])
            scalars = {key[1:]: str(value).replace("true", "1").replace("false", "0") for key, value in entry.items()}
            settings.update({key: int(value) for key, value in scalars.items() if value.isdecimal()})
            for key, value in settings.items():
                if value not in _ALLOWED.get(key, range(2**32)):
                    raise InputError(f"the assembly's {key} is out of range")
            given = entry.get(".args", ())
            parameters = [
                Parameter(entry[".value_kind"], int(entry[".offset"]), int(entry[".size"])) for entry in given
            ]
            kernels[name] = KernelMetadata(settings, parameters)
    except KeyError as error:
        raise InputError(f"the assembly's metadata lacks {error}, or the descriptor of that kernel") from None
    except (yaml.YAMLError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"the assembly's metadata cannot be read: {' '.join(str(error).split())}") from None
    return kernels
