"""Each generation renamed many instructions, and kept what they do. We know them all by RDNA3's names."""

import re
from collections.abc import Callable
from functools import cache
from typing import TypeAlias

_SIZES = {"byte": 8, "short": 16, "dword": 32, "dwordx2": 64, "dwordx3": 96, "dwordx4": 128, "dwordx8": 256}
_SIZES |= {"dwordx16": 512}
_Renaming: TypeAlias = tuple[str, str | Callable[[re.Match[str]], str]]
_OF_RDNA4: list[_Renaming] = [
    (r"^(s_(?:add|sub)k?)_(?:co|nc)(?=_[iu]\d)", r"\1"),
    (r"^s_add_co_ci", "s_addc"),
    (r"^s_sub_co_ci", "s_subb"),
    (r"^v_mad_co", "v_mad"),
    (r"_num(?=_)", ""),
    # LLVM puts the wait right after the signal, so the two are one barrier.
    (r"^s_barrier_signal$", "s_nop"),
    (r"^s_barrier_wait$", "s_barrier"),
    # These run on the vector unit, with scalar operands.
    (r"^v_s_", "s_"),
]
_OF_CDNA: list[_Renaming] = [
    (r"^ds_(read|write)2st64", r"ds_\1_2addr_stride64"),
    (r"^ds_(read|write)2", r"ds_\1_2addr"),
    (r"^ds_read", "ds_load"),
    (r"^ds_write", "ds_store"),
    (r"^ds_wrxchg", "ds_storexchg"),
    (r"(?<=_atomic_)([su])(min|max)(_x2)?$", r"\2_\g<1>32\3"),
    (r"(?<=_atomic_)(add|sub|inc|dec|and|or|xor|swap|cmpswap)(_x2)?$", r"\1_u32\2"),
    (r"_s32(?=_x2$|$)", "_i32"),
    (r"32_x2$", "64"),
    (r"(?<=^s_)(and|or)n([12])", lambda found: f"{found[1]}_not{int(found[2]) - 1}"),
    (r"^s_ff1_", "s_ctz_"),
    (r"^s_flbit_i32_b", "s_clz_i32_u"),
    (r"^s_flbit_i32", "s_cls_i32"),
    (r"^s_mem(real)?time", "s_sendmsg_rtn_b64"),
    (r"^v_ffbh_u32", "v_clz_i32_u32"),
    (r"^v_ffbh_i32", "v_cls_i32"),
    (r"^v_ffbl_b32", "v_ctz_i32_b32"),
    (r"^v_addc_co", "v_add_co_ci"),
    (r"^v_subb(rev)?_co", r"v_sub\1_co_ci"),
    (r"^v_cvt_pkrtz", "v_cvt_pk_rtz"),
    (r"^v_dot2c_f32", "v_dot2acc_f32"),
    (r"^v_accvgpr_(read|write|mov)", "v_mov"),
    (r"(?<=_load_)([us]?)(byte|short|dword(?:x\d+)?)", lambda x: f"{x[1].replace('s', 'i') or 'b'}{_SIZES[x[2]]}"),
    (r"(?<=_store_)(byte|short|dword(?:x\d+)?)", lambda found: f"b{_SIZES[found[1]]}"),
    (r"(_load|_store)_([biu]\d+)(_d16(?:_hi)?)$", r"\1\3_\2"),
]


@cache
def canonical(name: str) -> str:
    for pattern, replacement in _OF_RDNA4 + _OF_CDNA:
        name = re.sub(pattern, replacement, name)
    return name
