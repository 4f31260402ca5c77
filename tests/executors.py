"""Runs small kernels on both executors."""

import numpy as np

from tests.kernels import module_of
from translator.execute.grid import Limits
from translator.execute.launch import Launch
from translator.execute.reference.run import run_reference
from translator.mma import tile_kinds
from translator.options import Options
from translator.pipeline import translate
from translator.verification.compare import compare

EXECUTORS = ("ptx", "gfx")


def launch_of(data, *scalars, threads=32, blocks=1, **others):
    """For a kernel `k` whose parameters are one buffer and some u32."""
    arguments = [{"buffer": "data"}, *({"u32": scalar} for scalar in scalars)]
    return Launch({"kernel": "k", "grid": [blocks], "block": [threads], "args": arguments, **others}, {"data": data})


def executed(on, text, launch, limit=1_000_000, edit=lambda assembly: assembly, observer=None, **options):
    module = module_of(text)
    if on == "ptx":
        return run_reference(module, launch.kernel, launch, Limits(limit), observer)
    translation = translate(module, [launch.kernel], Options(**options))
    assert not translation.lowered.gaps
    code = translation.code(translation.compilation().run())
    return translation.target.run(code._replace(text=edit(code.text)), launch, Limits(limit), observer)


def result_of(on, text, launch, buffer="data", **options):
    return executed(on, text, launch, **options).buffers.contents()[buffer]


def verified(text, launch, limit=1_000_000, **options):
    module = module_of(text)
    return compare(module, translate(module, [launch.kernel], Options(**options)), launch, Limits(limit))


def small_halves(seed=0):
    """Data for `mma_kernel`: -1, 0 and 1 as f16, so that sums are exact in any order."""
    return np.random.default_rng(seed).integers(-1, 2, 24 * 64).astype(np.float16)


def drop_rounding(monkeypatch):
    """Plants a fault: every f16 shadow is kept as f32, though nobody asked for that."""
    kind_of = tile_kinds._accumulator_kind
    monkeypatch.setattr(tile_kinds, "_accumulator_kind", lambda scheme, fragment, _: kind_of(scheme, fragment, True))
