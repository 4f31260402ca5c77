"""Launch files and baselines past their limits, or with numbers out of all range, are refused as bad input."""

import json
import os
import re
import zipfile

import numpy as np
import pytest

from tests.kernels import kernel
from translator import Launch
from translator.errors import LaunchError

STORE = kernel("ld.param.u64 %d1, [out]; st.global.u32 [%d1], 7;")
ZEROS = {"dtype": "u32", "shape": [4]}
LAUNCH = {"kernel": "k", "grid": [1], "block": [1], "arrays": {"a": ZEROS}, "args": [{"buffer": "a"}]}
HUGE = 10**400


def nested(depth):
    return '{"struct": 8, "fields": {"0": ' * depth + '{"u8": 1}' + "}}" * depth


@pytest.mark.parametrize(("command", "flag", "limit"), [("run", "--launch", 4), ("report", "--baseline", 256)])
def test_a_file_past_its_limit(cli, saved, command, flag, limit):
    os.truncate(path := saved("", "large.json"), limit * 2**20 + 1)
    status, _, err = cli(command, saved(STORE), flag, path)
    assert (status, f"larger than the limit of {limit} MiB" in err) == (2, True)


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/zero")
def test_a_file_with_no_end(saved):
    with pytest.raises(LaunchError, match="limit of 4 MiB"):
        Launch.read("/dev/zero")
    with pytest.raises(LaunchError, match="not a plain file"):
        Launch.read(saved(json.dumps(LAUNCH | {"data": "/dev/zero"}), "l.json"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"dynamic_shared": HUGE}, "4 GiB"),
        ({"arrays": {"a": ZEROS | {"shape": [HUGE] * 33}}}, "up to 32 whole numbers"),
        ({"arrays": {"a": ZEROS | {"random": "wrong"}, "b": ZEROS | {"shape": [2**29]}}}, "limit of 2 GiB"),
        ({"args": [{"struct": 2**15}] * 33}, "1 MiB in all"),
        ({"arrays": {"a": ZEROS | {"shape": [2**14]}}, "args": [{"struct": "a"}]}, "from 1 to 32768 bytes"),
        ({"args": ["NESTED"]}, "nested too deeply|recursion"),
    ],
)
def test_a_launch_past_a_limit(saved, keys, message):
    with pytest.raises(LaunchError, match=message):
        Launch.read(saved(json.dumps(LAUNCH | keys).replace('"NESTED"', nested(600)), "l.json"))


@pytest.mark.parametrize(
    ("header", "compression", "count", "message"),
    [
        ("", zipfile.ZIP_BZIP2, 1, "a way that NumPy does not use"),
        ("", zipfile.ZIP_STORED, 2**14 + 1, "limit of 16384 arrays"),
        ("{'descr': '<f4', 'fortran_order': False, 'shape': (" + "9" * 30 + ",)}", 0, 1, "not a NumPy archive"),
        ("{'shape': ((", zipfile.ZIP_DEFLATED, 1, "not a NumPy archive"),
    ],
)
def test_an_archive_past_a_limit_or_damaged(saved, tmp_path, header, compression, count, message):
    with zipfile.ZipFile(tmp_path / "d.npz", "w", compression) as archive:
        for number in range(count):
            archive.writestr(f"a{number}.npy", b"\x93NUMPY\1\0" + bytes([len(header), 0]) + header.encode())
    with pytest.raises(LaunchError, match=message):
        Launch.read(saved(json.dumps(LAUNCH | {"data": "d.npz", "args": [{"buffer": "a0"}]}), "l.json"))


def test_random_floats_are_the_same_as_if_drawn_at_once():
    described = {"dtype": "f16", "shape": [3, 100_000], "random": [-1, 1], "seed": 5}
    drawn = Launch(LAUNCH | {"arrays": {"a": described}}, {}).arrays["a"]
    assert np.array_equal(drawn, np.random.RandomState(5).uniform(-1, 1, (3, 100_000)).astype("f2"))


@pytest.mark.parametrize("cycles", [HUGE, 1e308, float("nan"), -1], ids=lambda number: str(number)[:6])
def test_a_wild_number_in_a_baseline(cli, saved, cycles):
    report = json.loads(cli("report", path := saved(STORE), "--json").out)
    report["kernels"][0]["cycles"] = cycles
    status, _, err = cli("report", path, "--baseline", saved(json.dumps(report), "old.json"))
    assert (status, "cycles is not a count" in err) == (2, True)


@pytest.mark.parametrize("setting", ["user_sgpr_count", "kernarg_segment_size", "wavefront_size"])
def test_a_wild_number_in_assembly(cli, saved, setting):
    assembly = re.sub(rf"({setting}:?) \d+", rf"\1 {2**40}", cli("emit", saved(STORE), "--as", "asm").out)
    status, _, err = cli("run", saved(assembly, "k.s"), "--launch", saved(json.dumps(LAUNCH), "l.json"))
    assert (status, f"{setting} is out of range" in err) == (2, True)
