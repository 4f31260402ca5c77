"""A kernel of another compiler's assembly, to set beside ours."""

import os
from dataclasses import dataclass, field
from functools import cached_property

from translator.api.jobs import Job
from translator.checking import check_name, path_of
from translator.containers.files import read_file
from translator.errors import InputError, MissingWait
from translator.options import Options
from translator.ptx.names import find_by_name
from translator.source import Source, blaming
from translator.targets.interface import Code, Target
from translator.targets.registry import read_foreign, target_for
from translator.targets.resources import Resources
from translator.wording import some_of


@dataclass(frozen=True)
class ForeignKernel:
    """Its target and its parameters are those of its own metadata, and a "line" is one of the assembly."""

    name: str
    options: Options
    source: Source = field(repr=False)
    #: The source's text with its conditions and repetitions carried out.
    _assembly: str = field(repr=False)

    @property
    def resources(self) -> Resources:
        return self.target.resources(self.code)

    @cached_property
    def missing_waits(self) -> tuple[MissingWait, ...]:
        return tuple(self.target.missing_waits(self.code))

    @property
    def target(self) -> Target:
        return target_for(self.options)

    @property
    def code(self) -> Code:
        return Code(self._assembly, None, self.name)

    def runnable_code(self, _job: Job) -> Code:
        return self.code


def load_assembly(file: str | os.PathLike[str], kernel: str | None = None) -> ForeignKernel:
    """`kernel` may be left out if the file has only one."""
    check_name("kernel", kernel)
    source = read_file(path_of("file", file))
    with blaming(source.name, source):
        assembly, kernels = read_foreign(source.text)
        if len(names := find_by_name(list(kernels), kernel)) != 1:
            what = f"{len(names)} kernels" + (f" named {kernel!r}" if kernel else "")
            raise InputError(f"the assembly has {what}; name one of: {some_of(list(kernels))}")
    return ForeignKernel(names[0], kernels[names[0]], source, assembly)
