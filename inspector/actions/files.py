"""Going to other kernels, and writing a bug report."""

from inspector.actions import Action, common
from inspector.screens.picker import Picker
from inspector.screens.prompt import Prompt
from inspector.screens.workbench import Workbench

_FORMS = {
    "full": "Full: with the site's PTX, IR and assembly, and the screen as it is",
    "redacted": "Redacted: verdicts, reasons and figures, with no source text, name or path",
    "openable": "Full, with the kernel's PTX and its launch's data, so that its reader can open it",
}


def _report(bench: Workbench) -> None:
    from inspector.reports import bug_report  # The first verdicts need not wait for it.

    evidence = bug_report.gather(bench)

    def chosen(form: str | None) -> None:
        def accept(text: str) -> None:
            bug_report.write(
                evidence, common.typed_path(text), is_redacted=form == "redacted", with_kernel=form == "openable"
            )
            bench.tell(f"Saved the {form} report in {text}. Paste report.md, and attach screen.png.")

        if form:
            bench.app.push_screen(Prompt("A new folder for the report", accept, common.unused_name(f"{form}-report")))

    bench.app.push_screen(Picker("Bug report", _FORMS), chosen)


def _has_others(bench: Workbench) -> bool:
    return len(bench.session.module.kernels) > 1 or bool(bench.request.input and bench.request.input.has_several)


ACTIONS: list[Action[Workbench]] = [
    Action("K", "the overview of all kernels", common.of_the_app("overview"), "kernels", 1, _has_others),
    Action("right_curly_bracket", "next kernel of the overview", common.of_the_app("step(1)"), "next", 3, _has_others),
    Action("left_curly_bracket", "previous kernel", common.of_the_app("step(-1)")),
    *common.FILES,
    Action("R", "write a bug report", _report, "report", 6),
]
