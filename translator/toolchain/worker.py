"""The program that runs LLVM. LLVM aborts or exits on some inputs, so it never runs in the caller's process.

It reads requests and writes replies, each a line of JSON. Of ours it loads only the workarounds, to start quickly.
"""

import base64
import json
import os
import queue
import re
import runpy
import sys
import threading
import time
import traceback
from functools import cache
from pathlib import Path
from typing import Any

from llvmlite import binding as llvm


@cache
def _load(workarounds: str) -> dict[str, Any]:
    # A package's imports must find this copy of ours, which need not be the one that is installed.
    sys.path.insert(0, str(Path(__file__).parents[2]))
    path = Path(workarounds)
    return runpy.run_path(str(path / "__init__.py" if path.is_dir() else path))


def compile_module(
    ir: str,
    as_object: bool,
    opt_level: int,
    triple: str,
    cpu: str,
    options: list[str],
    passes: list[str],
    workarounds: str,
) -> dict[str, Any]:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    hooks = _load(workarounds)
    for option in (*hooks["LLVM_OPTIONS"], *options):
        llvm.set_option("ptx-inspect", option)
    start = time.process_time()
    target = llvm.Target.from_triple(triple)
    machine = target.create_target_machine(cpu=cpu, opt=opt_level, reloc="pic", codemodel="small")
    machine.set_asm_verbosity(True)
    ir = hooks["before_optimising"](ir)
    # A context of its own, so that no compile depends on those before it.
    context = llvm.create_context()
    module = llvm.parse_assembly(f'target datalayout = "{machine.target_data}" {ir}', context)
    module.verify()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=opt_level))
    manager = llvm.create_new_module_pass_manager() if passes else builder.getModulePassManager()
    for name in passes:
        getattr(manager, f"add_{name}_pass")()
    manager.run(module, builder)
    optimised_ir = hooks["before_generating_code"](str(module))
    reply = {"optimised_ir": optimised_ir, "assembly": "", "object": ""}
    if as_object:  # There is no assembler for inline assembly, even if it is only a comment.
        optimised_ir = re.sub(r'asm sideeffect ";[^"]*"', 'asm sideeffect ""', optimised_ir)
    module = llvm.parse_assembly(optimised_ir, context)
    module.verify()
    if as_object:
        reply["object"] = base64.b64encode(machine.emit_object(module)).decode()
    else:
        reply["assembly"] = machine.emit_assembly(module)
    return reply | {"seconds": time.process_time() - start}


def _read_requests(requests: queue.SimpleQueue[bytes]) -> None:
    """The parent holds our standard input open for as long as it lives, however it ends. We end with it."""
    try:
        # Not `sys.stdin`, which Python cannot close at exit while this thread reads it.
        with open(sys.stdin.fileno(), "rb", closefd=False) as lines:
            for line in lines:
                requests.put(line)
    except MemoryError:
        traceback.print_exc()
    finally:
        os._exit(1)


def main() -> None:
    requests = queue.SimpleQueue[bytes]()
    threading.Thread(target=_read_requests, args=(requests,), daemon=True).start()
    try:
        while True:
            print(json.dumps(compile_module(**json.loads(requests.get()))), flush=True)
    except RuntimeError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
