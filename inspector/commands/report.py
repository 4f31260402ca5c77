"""`ptx-inspect report`: verdicts, reasons, gaps and resources, as a table or as JSON."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from inspector.commands import Status, kernels_for, print_gaps
from inspector.summary import describe_lowering, describe_options, describe_verdicts
from inspector.text import counted, printable
from translator.pipeline import Translation, translate
from translator.ptx.module import Module
from translator.report import report_kernel, report_module


def run(module: Module, arguments: Namespace) -> Status:
    translations = [translate(module, [name], arguments.options) for name in kernels_for(module, arguments)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        kernels = list(pool.map(report_kernel, translations))
    if arguments.json:
        print(json.dumps(report_module(kernels, arguments.options), indent=2))
    else:
        print(", ".join(describe_options(arguments.options, arguments.from_environment)).replace("≤", "<="))
        for translation, kernel in zip(translations, kernels, strict=True):
            print(*map(printable, ("", *_describe(translation, kernel))), sep="\n")
    sys.stdout.flush()
    print_gaps(dict.fromkeys(gap for x in translations for gap in x.lowered.gaps), module.source)
    for kernel in kernels:
        if kernel["error"]:
            message = f"{module.source.name}: {kernel['name']}: {kernel['error']}"
            print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)
    return Status.NOT_TRANSLATED if any(kernel["gaps"] or kernel["error"] for kernel in kernels) else Status.DONE


def _describe(translation: Translation, kernel: dict[str, Any]) -> Iterator[str]:
    (plan,) = translation.plans
    yield f"{kernel['name']}: {describe_verdicts(plan)}"
    if resources := kernel["resources"]:
        yield (
            "  VGPRs {vgprs}, SGPRs {sgprs}, spills {spills}, scratch {scratch_bytes} bytes, LDS {lds_bytes} bytes, "
            "occupancy {occupancy}".format_map({name: "unknown" if x is None else x for name, x in resources.items()})
        )
    else:
        yield f"  {kernel['error'].splitlines()[0]}"
    if plan.sites:
        yield ""
        yield f"  {'site':>4}  {'line':>6}  {'lowering':12}{'C':11}{'D':11}opcode"
    for site in plan.sites:
        lowering = describe_lowering(site)
        yield f"  {site.index:4}  {site.line:6}  {lowering:12}{site.c or '-':11}{site.d or '-':11}{site.opcode}"
    in_loops = sum(conversion.in_loop for conversion in plan.conversions)
    sections = {
        f"Refused, of {counted(len(plan.decisions), 'decision')}": [
            f"{f'line {x.lines[0]}: ' if x.lines else ''}{x.message}" for x in plan.decisions if x.outcome == "refused"
        ],
        "Conversions": [f"{len(plan.conversions)}, of which {in_loops} in loops"] * bool(plan.conversions),
        "Hazards": [f"line {hazard.line}: {hazard.message}" for hazard in plan.hazards],
        "Gaps": [f"line {gap.line}: {gap.opcode}: {gap.message}" for gap in translation.lowered.gaps],
    }
    for heading, lines in sections.items():
        if lines:
            yield from ("", f"  {heading}:", *(f"    {line}" for line in lines))
