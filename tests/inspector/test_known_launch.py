"""Where the commands learn the size of dynamic shared memory from, and what they say of it."""

import json

import pytest

from tests.kernels import kernel

BODY = """ld.param.u64 %d1, [out]; mov.u32 %r1, %tid.x; mov.u32 %r2, all; mad.lo.u32 %r2, %r1, 1024, %r2;
    st.shared.u32 [%r2], %r1; bar.sync 0; ld.shared.u32 %r3, [all+130048]; st.global.u32 [%d1], %r3;"""
TRITON = {"name": "k", "shared": 131072, "num_warps": 4, "num_stages": 5}


@pytest.fixture
def ptx(tmp_path):
    path = tmp_path / "k.ptx"
    path.write_text(kernel(BODY, ".extern .shared .align 16 .b8 all[];", directives=".reqntid 128"))
    return path


def entry(cli, *words):
    status, out, _ = cli("report", *words, "--json")
    assert status == 0
    return json.loads(out)["kernels"][0]


@pytest.mark.parametrize("beside", [None, "{", json.dumps(TRITON | {"name": "other"}), json.dumps([TRITON])])
def test_an_unknown_size_is_said_to_be_unknown(cli, ptx, beside):
    if beside:
        ptx.with_suffix(".json").write_text(beside)
    assert "occupancy at most 16" in cli("report", ptx)[1]
    assert entry(cli, ptx)["shared"]["dynamic_bytes"] is None


def test_tritons_metadata_gives_the_size_and_the_flag_overrules_it(cli, ptx):
    ptx.with_suffix(".json").write_text(json.dumps(TRITON), "utf-16")
    large, small = entry(cli, ptx), entry(cli, ptx, "--dynamic-shared", "32768")
    assert (large["shared"]["launch_dynamic_bytes"], large["shared"]["split"]["global_bytes"]) == (0, 65536)
    assert (large["resources"]["lds_bytes"], large["resources"]["occupancy"]) == (65536, 2)
    assert "num_stages=3 in place of 5" in large["decisions"][0]["message"]
    assert (small["shared"]["launch_dynamic_bytes"], small["shared"]["split"]) == (32768, None)
    assert (small["resources"]["lds_bytes"], small["resources"]["occupancy"]) == (32768, 4)


def test_a_made_up_launch_takes_what_the_kernel_needs_and_emit_follows_it(cli, ptx):
    launch = ptx.with_name("saved.json")
    assert cli("verify", ptx, "--save-launch", launch)[0] == 0
    assert json.loads(launch.read_text())["dynamic_shared"] == 130064
    status, out, err = cli("emit", ptx, "--launch", launch, "--as", "ir")
    assert (status, "@ptx.slices" in out) == (0, True)
    assert "k is built for exactly 130,064 bytes" in err
    status, _, err = cli("run", ptx, "--launch", launch, "--dynamic-shared", "16")
    assert (status, "dynamic_shared is 130064, and --dynamic-shared 16" in err) == (2, True)
