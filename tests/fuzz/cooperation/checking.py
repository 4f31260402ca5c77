"""Holds a program's compiled code against the reference, and cuts down one that differs."""

from tests.kernels import module_of
from translator import Error, Options, run, translate
from translator.execute.grid import Limits
from translator.verification.compare import compare

_MOST_INSTRUCTIONS = 1_000_000
#: A warp that spins uses up its time slice, so even the longest is far shorter than usual.
_INTERLEAVINGS = (
    Limits(_MOST_INSTRUCTIONS, time_slice=600),
    Limits(_MOST_INSTRUCTIONS, time_slice=11, uses_convoys=False),
)


def random_options(rng, arch):
    return Options(arch=arch, opt_level=rng.choice([3, 3, 3, 2]), cu_mode=rng.random() < 0.8)


def fault_of(program, options, verifies=False):
    """What is wrong, or None.

    `verify` also looks for races, so it checks the generator and its own false alarms.
    """
    try:
        kernel = translate(module_of(program.text), "k", options)
        expected = run(kernel, program.launch, on="ptx").buffers["data"]
        for limits in _INTERLEAVINGS:
            if (kernel.target.run(kernel.code, program.launch, limits).buffers.contents()["data"] != expected).any():
                return f"differs: with a time slice of {limits.time_slice}"
        if verifies:
            found = compare(kernel.module, kernel.translation, program.launch, _INTERLEAVINGS[0])
            # The arms meet at different aligned barriers on purpose: PTX forbids that, but real kernels do it.
            bugs = [bug for bug in found.bugs if bug.kind != "barrier"]
            if bugs or found.outcome == "differ":
                return f"verify: {bugs[0].message if bugs else found.message}"
    except Error as error:
        return f"{type(error).__name__}: {error}"
    return None


def reduced(program, fault, find_fault):
    """Leaves out work for as long as a fault of the same sort stays."""
    for line in [line for line in program.lines if line.is_optional]:
        smaller = program._replace(lines=[other for other in program.lines if other is not line])
        if (find_fault(smaller) or "").partition(":")[0] == fault.partition(":")[0]:
            program = smaller
    return program
