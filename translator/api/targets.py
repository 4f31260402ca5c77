"""What a screen has to know of the target that some options name."""

from pathlib import Path
from typing import NamedTuple

from translator.options import ARCHITECTURES, Options
from translator.targets.registry import FOREIGN_SUFFIXES, target_for
from translator.wording import Noun


class Gpu(NamedTuple):
    name: str
    #: The GPUs that share its instruction set.
    family: str
    #: What it calls its matrix instruction.
    matrix_noun: Noun
    #: The fields of `Options` that mean nothing here.
    ignored_options: frozenset[str]
    can_be_profiled: bool


def gpu_of(options: Options) -> Gpu:
    target = target_for(options)
    return Gpu(
        target.name, target.family, target.scheme.noun, target.ignored_options, target.abilities.has_timing_model
    )


def first_of_each_family() -> dict[str, str]:
    """An `arch` by its family, in the order of `--arch`."""
    firsts: dict[str, str] = {}
    for arch in ARCHITECTURES:
        firsts.setdefault(target_for(Options(arch=arch)).family, arch)
    return firsts


def is_assembly(file: str) -> bool:
    """By its name alone."""
    return Path(file).suffix in FOREIGN_SUFFIXES
