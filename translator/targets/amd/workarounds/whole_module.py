"""The rules that need only a pattern in the module's text."""

import re

from translator.targets.amd.workarounds.functions import DEFINITION


def _continue_after_traps(text: str) -> str:
    """174774.

    On gfx1100 to gfx1103, a trap that ends its block makes LLVM skip the blocks after it, and then abort. The barrier
    that follows it here is no instruction.
    """
    return re.sub(r"call void @llvm\.trap\(\).*\n", r"\g<0>  call void @llvm.amdgcn.wave.barrier()\n", text)


def _clobber_after_acquires(text: str) -> str:
    """219991.

    A uniform load that follows no store goes through the scalar cache, which no fence invalidates. So each fence or
    atomic that acquires is followed by something that passes for a store. A wave needs none to see its own stores.
    """
    ordered = r"(?m)^  (?:fence|%\S+ = (?:load atomic|atomicrmw|cmpxchg)) (?!.*wavefront)"
    acquiring = rf"{ordered}.*\b(?:acquire|acq_rel|seq_cst)\b.*\n"
    return re.sub(acquiring, r'\g<0>  call void asm sideeffect "", "~{memory}"()\n', text)


def _forbid_dot_products(text: str) -> str:
    """198412.

    Sums of products become `v_dot4` even where a factor is more than a byte, or the sum goes through another
    operation. LLVM only tries that with a feature whose instructions we never ask for.
    """
    return text.replace('"target-features"="', '"target-features"="-dot7-insts,')


def _forbid_truth_tables(text: str) -> str:
    """198556, and FuzzX's m026 and m030.

    gfx950 merges bitwise operations into a `v_bitop3`, whose table is wrong where two of them share an operand.
    """
    return text.replace('"gfx950" "target-features"="', '"gfx950" "target-features"="-bitop3-insts,')


def _forbid_half_registers(text: str) -> str:
    """With `real-true16`, the default on gfx11, each half of a VGPR is a register of its own.

    A `freeze` of two packed halves then loses one that is uniform, if the vector unit computes it and the other is not.
    LLVM adds such freezes itself, at any select. Without the feature the code is about 1% longer.
    """
    return text.replace('"target-features"="', '"target-features"="-real-true16,')


def _keep_rounding_modes(text: str) -> str:
    """On CDNA, `SIModeRegister` sets f64 back to nearest before each operation, except in a strict function."""

    def strict(function: re.Match[str]) -> str:
        is_at_risk = "@llvm.set.rounding" in function[0] and "double" in function[0]
        return re.sub(r" #\d+ ", r" strictfp\g<0>", function[0], count=1) if is_at_risk else function[0]

    return DEFINITION.sub(strict, text)


TEXT_RULES = [
    _continue_after_traps,
    _clobber_after_acquires,
    _forbid_dot_products,
    _forbid_truth_tables,
    _forbid_half_registers,
    _keep_rounding_modes,
]
