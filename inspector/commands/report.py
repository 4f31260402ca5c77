"""`ptx-inspect report`: a table of the kernels, or the details of each, or JSON."""

import asyncio
import json
import sys
from argparse import Namespace
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any

from inspector.commands import Status, print_error, print_lines, refuse_vetoes_of_several
from inspector.library import table
from inspector.library.changes import Summary, changes_between, describe_changes, read_baseline
from inspector.library.kernels import KernelReport
from inspector.library.scheduling import Outcome, attempt, report_on_all
from inspector.library.totals import Totals
from inspector.progress import bar, progress_line
from inspector.summary import describe_options
from inspector.text import printable
from translator.api.documents import SCHEMA
from translator.containers.catalogue import Listed, choose, list_kernels, matching, no_single_match
from translator.containers.inputs import Input
from translator.errors import InputError, NoPtxError
from translator.options import Options
from translator.ptx.names import short_names
from translator.wording import counted


def run(input: Input, arguments: Namespace) -> Status:
    baseline = read_baseline(arguments.baseline) if arguments.baseline else None
    kernels, unread = _list(input, arguments)
    outcomes = _report_on(kernels, arguments.options)
    reports = [outcome for outcome in outcomes.values() if isinstance(outcome, KernelReport)]
    skipped = [error for error in unread if isinstance(error, NoPtxError)]
    errors = [x for x in (*unread, *outcomes.values()) if isinstance(x, InputError) and not isinstance(x, NoPtxError)]
    if not reports and not input.has_several:
        raise errors[0]
    totals, names = Totals(reports), short_names(x.name for x in (*kernels, *(baseline or ())))
    if baseline and arguments.kernel:
        baseline = [old for old in baseline if any(old.name == kernel.name for kernel in kernels)]
    now = [Summary.of(report.json) for report in reports]
    changes = [] if baseline is None else list(changes_between(baseline, now, arguments.margin))

    if arguments.json:
        document = {"schema": SCHEMA, "options": asdict(arguments.options), "kernels": [x.json for x in reports]}
        document |= {"errors": list(map(_as_json, errors)), "skipped": list(map(_as_json, skipped))}
        document |= {"totals": totals.as_json(), "changes": None if baseline is None else list(map(asdict, changes))}
        print(json.dumps(document, indent=2))
    else:
        print(", ".join(describe_options(arguments.options, arguments.inherited)))
        if len(kernels) == 1 or arguments.details:
            print_lines(*_details(reports, input.has_several))
        elif kernels:
            print_lines("", *_table(table.rows_of(kernels, outcomes, names, input.short_name)))
        if input.has_several or len(kernels) > 1:
            print_lines("", *totals.describe(len(errors), len(skipped)))
        if baseline is not None:
            print_lines("", *describe_changes(changes, names, str(arguments.baseline)))
    sys.stdout.flush()
    for complaint in dict.fromkeys(complaint for report in reports for complaint in report.complaints):
        print(complaint, file=sys.stderr)
    for error in errors:
        print_error(error)
    if errors:
        return Status.BAD_INPUT
    if baseline is not None:
        return Status.DIFFERENT if any(change.regressions for change in changes) else Status.DONE
    return Status.DONE if totals.are_all_translated else Status.NOT_TRANSLATED


def _list(input: Input, arguments: Namespace) -> tuple[list[Listed], list[InputError]]:
    """The kernels that are asked for, and why any module cannot be read. A name may mean one in each module."""
    everything, unread, wanted = list[Listed](), list[InputError](), arguments.kernel
    with progress_line() as show:
        for found in list_kernels(input):
            unread.append(found) if isinstance(found, InputError) else everything.extend(found)
            show(f"{counted(len(everything), 'kernel')} found")
    kernels = matching(everything, wanted) if wanted else everything
    is_faulty = any(not isinstance(error, NoPtxError) for error in unread)
    if unread and not input.has_several:
        raise unread[0]
    if not everything and not is_faulty:
        raise InputError("no module has a kernel" if input.has_several else "the module has no kernel (.entry)")
    if wanted and not (kernels or is_faulty):
        raise no_single_match(input, wanted, kernels, everything)
    if wanted and len(kernels) > 1 and (arguments.options.site_off or not input.has_several):
        module, name = choose(input, wanted)
        kernels = [kernel for kernel in kernels if (kernel.module, kernel.name) == (module.name, name)]
    elif arguments.options.site_off:
        preferred = {member.name for member in input.preferred_members() if not isinstance(member, InputError)}
        kernels = [kernel for kernel in kernels if wanted or kernel.module in preferred]
    refuse_vetoes_of_several(len(kernels), arguments)
    return kernels, unread


def _report_on(kernels: Sequence[Listed], options: Options) -> dict[Listed, Outcome]:
    """In the order of `kernels`."""
    if len(kernels) <= 1:
        return {kernel: attempt(kernel.open(), kernel.name, options) for kernel in kernels}
    outcomes: dict[Listed, Outcome] = {}

    async def by_module() -> AsyncIterator[list[Listed]]:
        for _, group in groupby(kernels, lambda kernel: kernel.module):
            yield list(group)

    def tell(kernel: Listed, outcome: Outcome) -> None:
        outcomes[kernel] = outcome
        show(f"{bar(len(outcomes), len(kernels))} kernels")

    with progress_line() as show:
        asyncio.run(report_on_all(by_module(), options, tell))
    return {kernel: outcomes[kernel] for kernel in kernels}


def _table(rows: Sequence[table.Row]) -> Iterator[str]:
    widths = table.widths_for(rows)
    yield "".join(table.heading_cells(widths).values()).rstrip()
    yield from ("".join(text for text, _ in table.cells_of(row, widths)).rstrip() for row in table.arranged(rows))
    yield from ("", "The worst come first. --kernel NUMBER gives the details of one, and --details of all.")


def _details(reports: list[KernelReport], names_modules: bool) -> Iterator[str]:
    module = ""
    for report in reports:
        if names_modules and module != (module := report.json["module"]):
            yield from ("", f"== {printable(module)}")
        yield from ("", *report.lines)


def _as_json(error: InputError) -> Mapping[str, Any]:
    line, column = error.position or (None, None)
    return {"module": error.file, "line": line, "column": column, "message": error.message}
