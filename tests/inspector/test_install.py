"""`install`, on databases of our own that have the schema of ZLUDA's cache."""

import io
import json
import sqlite3
import struct
from contextlib import closing

import pytest
from blake3 import blake3
from elftools.elf.elffile import ELFFile

import translator
from tests.kernels import kernel
from tests.translator.containers.packing import entry, fatbin
from tests.translator.containers.tracing import traced_module
from translator.containers import zluda_cache
from translator.containers.d4r_overrides import fnv1a
from translator.targets.amd import target

SCHEMA = """
pragma journal_mode = wal;
create table __diesel_schema_migrations (version text primary key);
insert into __diesel_schema_migrations values ('20250804203347');
create table globals (key text primary key, value bigint not null) without rowid;
insert into globals values ('total_size', 0);
create table modules (
    id integer primary key autoincrement, hash text not null, compiler_version text not null,
    zluda_version text not null, device text not null, backend_key text not null, binary blob not null,
    last_access bigint not null, unique (hash, compiler_version, zluda_version, device, backend_key));
create trigger update_size_on_insert after insert on modules
    begin update globals set value = value + length(new.binary); end;
create trigger update_size_on_delete after delete on modules
    begin update globals set value = value - length(old.binary); end;
"""
STORE = "ld.param.u64 %d0, [out]; st.global.u32 [%d0], %r0;"
PLAIN = kernel(f"mov.u32 %r0, 1; {STORE}", before=".global .u32 unused; .entry other() { ret; }")
DYNAMIC = ".extern .shared .b32 ring[];"
MIXED = kernel(
    f"mov.u32 %r2, %tid.x; st.shared.u32 [fixed], %r2; bar.sync 0; ld.shared.u32 %r1, [fixed]; "
    f"ld.shared.u32 %r0, [ring]; add.u32 %r0, %r0, %r1; {STORE}",
    before=f"{DYNAMIC} .shared .b32 fixed[256];",
)
#: It holds too many values at once for a block of 1024.
HUNGRY = kernel(
    ".reg .b32 %v<220>; ld.param.u64 %d0, [out];"
    + "".join(f"ld.volatile.global.u32 %v{index}, [%d0];" for index in range(220))
    + "".join(f"st.volatile.global.u32 [%d0], %v{index};" for index in range(220))
)


class Zluda:
    """A dump, and the cache that a run of its program has left."""

    def __init__(self, folder):
        self.dump, self.cache = folder / "dump", folder / "a b#?.db"
        self.dump.mkdir()
        self.change(SCHEMA)

    def change(self, script):
        with closing(sqlite3.connect(self.cache)) as database:
            database.executescript(script)

    def compiles(self, text, device="gfx1100", build="a"):
        digest, code = blake3(text.encode()).hexdigest(), f"theirs, for {device}".encode().hex()
        self.change(f"insert into modules values (null, '{digest}', '', '{build}', '{device}', '', x'{code}', 7)")

    def loads(self, text, *devices):
        number = len(list(self.dump.glob("*.ptx"))) + 1
        (self.dump / f"module_{number:04}_01.ptx").write_bytes(text.encode())
        for device in devices:
            self.compiles(text, device)

    def select(self, query):
        with closing(sqlite3.connect(self.cache)) as database:
            return [value for (value,) in database.execute(query)]

    @property
    def code(self):
        return self.select("select binary from modules order by id")

    @property
    def contents(self):
        with closing(sqlite3.connect(self.cache)) as database:
            return list(database.iterdump())

    def install(self, options=None, **others):
        return translator.install(self.dump, "zluda", options, at=self.cache, **others).steps


@pytest.fixture
def zluda(tmp_path, monkeypatch):
    """An object stands for the linked code, so that no linker is needed."""
    monkeypatch.setattr(target, "link", lambda object_code: object_code)
    monkeypatch.setattr(zluda_cache, "user_cache_path", lambda: tmp_path)
    return Zluda(tmp_path)


def bound_of(code):
    """From the MessagePack of the metadata, where a number from 256 on has a byte and then two."""
    return int.from_bytes(code.partition(b".max_flat_workgroup_size")[2][1:3], "big")


def test_each_row_gets_code_for_its_own_gpu_and_undo_puts_all_back(cli, zluda):
    zluda.loads(PLAIN, "gfx1100", "gfx1201:xnack-")
    zluda.compiles(PLAIN, build="b")
    zluda.loads(kernel("frob;"), "gfx1100")
    zluda.loads(kernel("ret;"))
    zluda.compiles("another program's")
    before, words = zluda.contents, ("install", zluda.dump, "--into", "zluda", "--at", zluda.cache)

    status, out, _ = cli(*words)
    assert status == 3
    assert [line.partition("; line")[0] for line in out.splitlines()] == [
        "module_0001_01.ptx: installed for gfx1100: 2 kernels",
        "module_0001_01.ptx: installed for gfx1201: 2 kernels",
        "module_0002_01.ptx: left alone for gfx1100: it has 1 gap",
        "module_0003_01.ptx: passed over: ZLUDA has not compiled it",
    ]
    first, second, third, *others = zluda.code
    assert (b"--gfx1100" in first, b"--gfx1201" in second, third) == (True, True, first)
    assert others == [b"theirs, for gfx1100"] * 2
    assert zluda.select("select value from globals") == [sum(map(len, zluda.code))]
    elf = ELFFile(io.BytesIO(first))
    section = elf.get_section_by_name("zluda")
    assert (section.data(), section["sh_offset"] % 8, elf["e_shoff"] % 8) == (struct.pack("<QI", 1, 89), 0, 0)
    assert {"k.kd", "other.kd", "unused"} <= {each.name for each in elf.get_section_by_name(".symtab").iter_symbols()}

    cli(*words, "--max-block", 256)
    assert zluda.code[0] != first
    status, out, _ = cli(*words, "--undo", "--json")
    assert [step["outcome"] for step in json.loads(out)["steps"]] == ["restored", "restored", "absent", "absent"]
    assert (status, zluda.contents) == (0, before)


def test_a_fatbin_is_found_in_the_cache_at_its_usual_place(zluda, tmp_path):
    zluda.compiles(PLAIN)
    (folder := tmp_path / "zluda/ComputeCache").mkdir(parents=True)
    zluda.cache.rename(folder / "zluda2.db")
    assert [step.outcome for step in translator.install(fatbin(entry(PLAIN + "\0\0")), "zluda").steps] == ["installed"]


TEXTURE = "ld.param.u64 %d1, [out]; tex.1d.v4.u32.s32 {%r0, %r1, %r2, %r3}, [%d1, {%r4}];"
STACK = "mov.u32 %r0, %tid.x; cvt.u64.u32 %d1, %r0; alloca.u64 %d2, %d1; st.volatile.local.u32 [%d2], %r0;"
UNFIT = {
    "needs each block doubled": (PLAIN, "gfx90a:sramecc+:xnack-", ""),
    "do not compile for gfx803": (PLAIN, "gfx803", ""),
    "has no kernel": (PLAIN.partition(".entry")[0], "gfx1100", ""),
    "line 8": (kernel("mov.u32 %nothing, 0;"), "gfx1100", ""),
    "uses an image": (kernel(TEXTURE + STORE), "gfx1100", ""),
    "declares an image": (kernel("ret;", before=".global .texref picture;"), "gfx1100", ""),
    "uses a tensor map": (kernel("tensormap.replace.tile.rank.global.b1024.b32 [%d0], 1;"), "gfx1100", ""),
    "a stack with no bound": (kernel(STACK), "gfx1100", ""),
    "a size that is not known": (MIXED, "gfx1100", ""),
    "more shared memory than LDS": (MIXED, "gfx1100", traced_module(1, 32, shared=65000)),
    "needs 70,000 bytes of LDS": (PLAIN, "gfx1100", traced_module(1, 32, shared=70000)),
}


@pytest.mark.parametrize("reason", UNFIT)
def test_what_zluda_could_not_launch_is_left_alone(zluda, reason):
    text, device, log = UNFIT[reason]
    zluda.loads(text, device)
    (zluda.dump / "log.txt").write_text(log)
    before = zluda.contents
    (step,) = zluda.install()
    assert (step.outcome, reason in step.message, zluda.contents) == ("left", True, before), step


def test_the_bound_covers_the_blocks_of_every_load_or_else_any_block(zluda):
    zluda.loads(HUNGRY, "gfx1100")
    zluda.loads(HUNGRY)
    zluda.install()
    assert bound_of(zluda.code[0]) == 1024
    (zluda.dump / "log.txt").write_text(traced_module(1, 64))
    zluda.install()
    assert bound_of(zluda.code[0]) < 992
    (zluda.dump / "log.txt").write_text(traced_module(1, 64) + traced_module(2, 992))
    zluda.install(module="module_0001_01.ptx")
    assert bound_of(zluda.code[0]) == 992
    (step,) = zluda.install(translator.Options(max_block=992 - 32))
    assert step.message == "k is launched with 992 threads, and is built for 960; our earlier code stays until --undo"


@pytest.mark.parametrize(
    "change",
    [
        "alter table modules add column more text",
        "drop table globals",
        "drop trigger update_size_on_delete",
        "insert into __diesel_schema_migrations values ('20270101000000')",
    ],
)
def test_an_unknown_schema_is_refused(zluda, change):
    zluda.loads(PLAIN, "gfx1100")
    zluda.change(change)
    for undo in (False, True):
        with pytest.raises(translator.InputError, match="no schema of ZLUDA's that we know"):
            zluda.install(undo=undo)


def test_a_cache_that_is_missing_or_damaged_or_of_another_program_is_an_error(cli, zluda):
    zluda.loads(PLAIN)
    (damaged := zluda.dump.parent / "damaged.db").write_text("no database")
    missing = damaged.with_name("missing.db")
    for path, words in ((zluda.cache, "none of these modules"), (damaged, "not a database"), (missing, "not there")):
        status, _, err = cli("install", zluda.dump, "--into", "zluda", "--at", path)
        assert (status, words in err) == (2, True)
    assert (missing.exists(), damaged.read_text()) == (False, "no database")


def test_a_failure_at_the_last_row_changes_none(zluda):
    zluda.loads(PLAIN, "gfx1100", "gfx1201")
    zluda.change("create unique index only_one_replaced on modules (1) where length(binary) > 99")
    before = zluda.contents
    with pytest.raises(translator.InputError, match="nothing is changed"):
        zluda.install()
    assert zluda.contents == before


def test_undo_keeps_code_that_another_has_put_there_since(zluda):
    zluda.loads(PLAIN, "gfx1100")
    zluda.install()
    zluda.change("update modules set binary = x'01'")
    assert (zluda.install(undo=True)[0].outcome, zluda.code) == ("absent", [b"\1"])


def test_the_manifests_hash_is_fnv1a_of_64_bits():
    assert (fnv1a(b""), fnv1a(b"foobar")) == ("cbf29ce484222325", "85944171f73967e8")


def test_d4r_gets_an_override_for_each_kernel_that_one_can_serve(cli, zluda, tmp_path):
    setting = kernel(f"ld.const.u32 %r0, [gain]; {STORE}", before=".const .u32 gain; .entry twin() { ret; }")
    (zluda.dump / "module_0001_01.ptx").write_text(PLAIN + "// for an older GPU")
    (zluda.dump / "module_0001_02.ptx").write_bytes(PLAIN.encode())
    zluda.loads(setting.replace(" k(", " tuned("))
    zluda.loads(kernel("ret;", before=f".entry {'x' * 128}() {{ ret; }}").replace(" k(", " twin("))
    words = "install", zluda.dump, "--into", "d4r", "--at", tmp_path / "native", "--arch", "gfx1201"

    status, out, _ = cli(*words)
    expected = ["another module", "other: installed", "k: installed", "its name", "uses gain", "up to 127", "its name"]
    assert (status, [part in line for part, line in zip(expected, out.splitlines(), strict=True)]) == (3, [True] * 7)
    folder = tmp_path / "native/gfx1201"
    assert sorted(file.name for file in folder.iterdir()) == ["d4r-kernels.txt", "k.hsaco", "other.hsaco"]
    listed = (folder / "d4r-kernels.txt").read_text().splitlines()[1:]
    assert listed == [f"{name} {fnv1a(PLAIN.encode())}" for name in ("k", "other")]
    code = (folder / "k.hsaco").read_bytes()
    assert (b"--gfx1201" in code, b"k.kd" in code, b"other.kd" in code) == (True, True, False)

    assert "its name" in cli(*words, "--module", "module_0003_01.ptx").out
    assert (cli(*words, "--undo").status, folder.exists()) == (0, False)


def test_overrides_that_are_not_ours_are_never_replaced(cli, zluda, tmp_path):
    zluda.loads(kernel("ret;"))
    words = "install", zluda.dump, "--into", "d4r", "--at", tmp_path
    assert (cli(*words[:-2]).status, cli(*words).status) == (2, 0)
    (theirs := tmp_path / "gfx1100/theirs.hsaco").write_text("by hand")
    zluda.loads(kernel("ret;").replace(" k(", " theirs("))
    assert "that is not ours" in cli(*words).out
    assert cli(*words, "--undo").status == 0
    (tmp_path / "gfx1100/d4r-kernels.txt").write_text("theirs 0123456789abcdef\n")
    assert [cli(*words, *more).status for more in ([], ["--undo"])] == [2, 2]
    assert theirs.read_text() == "by hand"
