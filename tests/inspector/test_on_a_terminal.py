import os
import re
import signal
import sys
import time
from pathlib import Path

import pytest

from tests.kernels import PAIR
from tests.terminal import INSPECTOR, Terminal


def colours_in(output):
    codes = {int(code) for sequence in re.findall(rb"\x1b\[([\d;]+)m", output) for code in sequence.split(b";")}
    return {code for code in codes if code >= 30} - {39, 49}


def test_no_color_gives_none_at_all_unless_a_theme_is_asked_for(saved):
    with Terminal([*INSPECTOR, saved(PAIR)], NO_COLOR="1") as terminal:
        terminal.wait_for("live VGPRs")
        seen = terminal.output
        terminal.press("\x10")
        terminal.wait_for("Do anything")
        assert colours_in(seen + terminal.output) == set()
        assert b"\x1b[7;" in seen  # the cursor, in reverse
    with Terminal([*INSPECTOR, saved(PAIR), "--theme", "light"], NO_COLOR="1") as terminal:
        terminal.wait_for("2 paired")
        assert colours_in(terminal.output)
    assert "light" in Path(os.environ["PTX_INSPECT_CONFIG"], "settings.json").read_text()


def test_escape_sequences_in_a_file_do_not_reach_the_terminal(saved):
    retitle = "\x1b]0;x\x07"
    with Terminal(
        [*INSPECTOR, saved(PAIR.replace("{%c0, %c1};", f"{{%c0, %c1}};\n// {retitle}"), f"{retitle}.ptx")]
    ) as terminal:
        terminal.wait_for("live VGPRs")
        assert (retitle.encode() in terminal.output, b"]0;x" in terminal.output) == (False, True)


def is_running(pid):
    """An orphan that has ended may wait for someone to collect it."""
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().rpartition(") ")[2][0] != "Z"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("end", ["q", signal.SIGTERM, signal.SIGHUP, signal.SIGKILL], ids=str)
def test_no_worker_outlives_the_app(saved, stuck_worker, end):
    patch = f"from translator.toolchain import compiler; compiler._WORKER = compiler.Path({str(stuck_worker.script)!r})"
    # Under nohup the app would go on ignoring SIGHUP.
    patch += "; import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL)"
    with Terminal([sys.executable, "-c", f"{patch}; import inspector.__main__", saved(PAIR)]) as terminal:
        terminal.wait_for("2 paired")
        terminal.press("j")
        worker = stuck_worker()
        assert is_running(worker)
        terminal.quit() if end == "q" else terminal.process.send_signal(end)
        deadline = time.monotonic() + 60
        while is_running(worker) and time.monotonic() < deadline:
            terminal.read(0.02)
        assert not is_running(worker)
