"""`ptx-inspect screenshot`: the inspector's screen, with no terminal."""

import asyncio
from argparse import Namespace
from pathlib import Path

from inspector import export
from inspector.app import Inspector
from inspector.commands import Status, print_gaps
from inspector.commands.inspect import make_app
from inspector.files import refuse_to_replace
from inspector.screens import navigation
from inspector.text import counted
from translator.errors import InputError
from translator.ptx.module import Module


def run(module: Module, arguments: Namespace) -> Status:
    """A screen that shows a gap or LLVM's failure is saved all the same: that is what a bug report needs."""
    export.check_format(arguments.output)
    refuse_to_replace(arguments.output, [Path(arguments.file)])
    app = make_app(module, arguments)
    picture = asyncio.run(_capture(app, arguments.size, arguments.site, arguments.verify))
    planned, failure = app.main.planned, app.main.failure
    if planned is None:
        assert failure
        raise failure
    if arguments.site is not None and arguments.site not in range(len(planned.plan.sites)):
        sites = counted(len(planned.plan.sites), "site")
        raise InputError(f"there is no site {arguments.site}: the kernel has {sites}, counted from 0")
    export.save(picture, arguments.output)
    gaps = planned.translation.lowered.gaps
    print_gaps(gaps, module.source)
    if failure:
        raise failure
    return Status.NOT_TRANSLATED if gaps else Status.DONE


async def _capture(app: Inspector, size: tuple[int, int], site: int | None, verify: bool) -> export.Capture:
    async with app.run_test(size=size) as pilot:
        await pilot.pause()
        await app.settle()
        await pilot.pause()
        main = app.main
        if main.planned and site is not None and site in range(len(main.planned.plan.sites)):
            main.go(navigation.at_site(main.planned.plan, site))
        if verify:
            main.action_verify()
            await app.settle()
        await pilot.pause()
        return main.capture()
