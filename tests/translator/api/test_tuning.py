import numpy as np

from tests.executors import launch_of, small_halves
from tests.kernels import kernel, loop, mma, mma_kernel, module_of
from translator import translate, tune
from translator.api import trials


def test_of_two_changes_that_exclude_each_other_the_better_is_taken(monkeypatch):
    cycles = {"max-ilp": 2, "max-memory-clause": 1}
    monkeypatch.setattr(trials, "_estimate", lambda *arguments: cycles.get(arguments[-1].sched))
    storing = translate(module_of(kernel("ld.param.u64 %d0, [out]; st.global.u32 [%d0], 1;")))
    sentences = []
    found = tune(storing, launch_of(np.zeros(1), blocks=1000), progress=sentences.append)
    # Had it taken the lesser gain first, it would have needed a second round.
    assert (found.best.sched, [trial.cycles for trial in found.trials].count(1)) == ("max-memory-clause", 1)
    assert sentences[-1] == f"{len(found.trials) - 1} of {len(found.trials)} trials"


def test_it_finds_that_bits_are_faster_emulated(monkeypatch):
    estimate = trials._estimate
    monkeypatch.setattr(trials, "_estimate", lambda *arguments: None if arguments[-1].wmma else estimate(*arguments))
    opcode = "mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc"
    bits = translate(module_of(mma_kernel(loop(mma("c0", "a0", "b0", opcode=opcode), "not.b32 %b0, %b0;"))))
    assert not tune(bits, launch_of(small_halves(), 20)).best.wmma
