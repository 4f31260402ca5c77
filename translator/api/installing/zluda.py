"""Replaces the code that ZLUDA has compiled and cached with ours, and puts it back."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from translator.api.installing.dumps import Dumped
from translator.api.installing.launchable import Built, UnfitError, build, options_for, reason_of
from translator.api.installing.results import Step
from translator.api.jobs import Count, Job
from translator.containers.inputs import opened
from translator.containers.zluda_cache import Row, transaction
from translator.containers.zluda_section import with_zluda_section
from translator.errors import InputError
from translator.options import Options

_IMAGE_VARIABLE = re.compile(r"\.global\s+\.(?:tex|surf|sampler)ref\b")


def install_into_zluda(modules: Sequence[Dumped], path: Path, options: Options, job: Job) -> list[Step]:
    """All is compiled before the cache is locked, so that a program that is running need not wait for LLVM."""
    with transaction(path) as cache:
        cached = [(dumped, cache.rows_of(dumped.ptx)) for dumped in modules if dumped.is_wanted]
        ours = {row for _, rows in cached for row in rows if cache.original_of(row) is not None}
    steps, replacements = list[Step](), dict[Row, bytes]()
    for done, (dumped, rows) in enumerate(cached):
        job.tell(Count.of(done, len(cached), "modules"))
        name = dumped.member.name
        if not rows:
            steps.append(Step(name, None, "absent", "ZLUDA has not compiled it"))
        for arch, on_device in _by_arch(rows):
            try:
                built = _build(dumped, options_for(arch, options), job)
            except UnfitError as error:
                remark = "; our earlier code stays until --undo" if ours.intersection(on_device) else ""
                steps.append(Step(name, arch, "left", f"{error}{remark}"))
            else:
                replacements |= dict.fromkeys(on_device, built.code_object)
                steps.append(Step(name, arch, "installed", built.summary))
    with transaction(path, writes=True) as cache:
        if any(cache.rows_of(dumped.ptx) != rows for dumped, rows in cached if replacements.keys() & rows):
            raise InputError("ZLUDA changed its cache meanwhile, and nothing is installed: try again")
        for row, code in replacements.items():
            cache.replace(row, code)
    return steps


def restore_zluda(modules: Sequence[Dumped], path: Path) -> list[Step]:
    steps = []
    with transaction(path, writes=True) as cache:
        for dumped in (dumped for dumped in modules if dumped.is_wanted):
            name = dumped.member.name
            restored = [row for row in cache.rows_of(dumped.ptx) if cache.restore(row)]
            steps += [Step(name, arch, "restored", "it has ZLUDA's own code again") for arch, _ in _by_arch(restored)]
            if not restored:
                steps.append(Step(name, None, "absent", "the cache has no code of ours for it"))
    return steps


def _by_arch(rows: Sequence[Row]) -> Iterator[tuple[str, list[Row]]]:
    for arch in dict.fromkeys(row.arch for row in rows):
        yield arch, [row for row in rows if row.arch == arch]


def _build(dumped: Dumped, options: Options, job: Job) -> Built:
    if isinstance(module := opened(dumped.member), InputError):
        raise UnfitError(reason_of(module))
    if not module.kernels:
        raise UnfitError("it has no kernel")
    if _IMAGE_VARIABLE.search(module.source.text):
        raise UnfitError("it declares an image, which the host may ask for by name")
    built = build(dumped, module, module.kernels, options, job, with_all_variables=True)
    return built._replace(code_object=with_zluda_section(built.code_object, module.sm_version))
