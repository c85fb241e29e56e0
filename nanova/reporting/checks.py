"""The result of `nanova check`: on the console, as a page for whoever approves the model, and as CSV."""

import textwrap
from base64 import b64encode
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nanova.base.diagnostics import Diagnostic, messages
from nanova.checks.checker import CheckResults
from nanova.checks.finding import WORST_FIRST, Finding
from nanova.io.files import to_csv
from nanova.model.model import Model
from nanova.reporting.html.rendering import render_page, version_and_date
from nanova.reporting.text import labels
from nanova.reporting.text.console import WIDTH
from nanova.reporting.text.verdict import Verdict

PAGE_FILE = "check.html"
TABLE_FILE = "checks.csv"
_MAX_FIGURES = 12
_INDENT = " " * 11  # The width of the console's column of verdicts.
_SINGULAR = {"fail": "fails", "undecided": "is undecided", "pass": "passes"}
_PLURAL = {"fail": "fail", "undecided": "are undecided", "pass": "pass"}


class CheckedFile(NamedTuple):
    """The name and the SHA-256 of a file that a check has read."""

    name: str
    checksum: str


def format_check_results(results: CheckResults) -> str:
    """Write the findings for the console. The passes of single inputs are many, and are only counted."""
    model = results.model
    lines = []
    if results.expectations:
        lines.append(f"Expectations of {_subject(model)}")
        lines += [_format_finding(model, finding) for finding in results.expectations]
        lines.append("")
    if results.drift:
        shown = [
            finding for finding in results.drift if finding.verdict != "pass" or not finding.is_per_input
        ]
        lines.append(f"{_describe_rows(results)}, beside the training rows")
        lines += [_format_finding(model, finding) for finding in shown]
        if n_hidden := len(results.drift) - len(shown):
            lines.append(f"{'pass':<{len(_INDENT)}}{n_hidden} checks of the inputs' drift and range")
        lines.append("")
    return "\n".join([*lines, _headline(results), *_caveats(model)])


def render_check_files(
    results: CheckResults, sources: Mapping[str, CheckedFile], warnings: Sequence[Diagnostic]
) -> dict[str, bytes]:
    """Render the page, the table of findings, and the counterexamples.

    Parameters
    ----------
    results
        The findings.
    sources
        The files that were read, under the keys "model", "table" and "expectations" as far as they apply.
    warnings
        Those about the new rows. The page adds the model's own.

    Returns
    -------
    dict
        Each file's content by its path. A counterexample is named for its row of the table, counted from 1.
    """
    model = results.model
    table = results.as_table()
    for kind in ("model", "table", "expectations"):
        table[f"{kind}_sha256"] = sources[kind].checksum if kind in sources else None
    drawn = [(n, finding) for n, finding in enumerate(results.expectations) if finding.profile is not None]
    fits = [(part, Verdict.from_model(part), labels.describe_assumptions(part)) for part in model.parts]
    context = {
        "results": results,
        "subject": _subject(model),
        "headline": _headline(results),
        "caveats": _caveats(model),
        "figures": {n: _draw_profile(model, finding) for n, finding in drawn[:_MAX_FIGURES]},
        "rows": _describe_rows(results),
        "fits": fits,
        "warnings": messages([*warnings, *model.diagnostics]),
        "sources": sources,
        "made": version_and_date(),
    }
    files = {f"counterexamples/{n + 1}.csv": to_csv(rows) for n, rows in results.counterexamples.items()}
    return files | {TABLE_FILE: to_csv(table), PAGE_FILE: render_page("checks.html", context)}


def _format_finding(model: Model, finding: Finding) -> str:
    check = f"{finding.target}: {finding.check}" if len(model.targets) > 1 else finding.check
    title = textwrap.fill(
        finding.verdict.ljust(len(_INDENT)) + check, WIDTH, subsequent_indent=_INDENT + "  "
    )
    detail = textwrap.fill(finding.detail, WIDTH - len(_INDENT), break_on_hyphens=False)
    return f"{title}\n{textwrap.indent(detail, _INDENT)}"


def _subject(model: Model) -> str:
    return f"{len(model.targets)} targets" if len(model.targets) > 1 else labels.prediction_label(model)


def _describe_rows(results: CheckResults) -> str:
    if 0 < results.n_with_target < results.n_rows:
        return f"{results.n_rows:,} new rows ({results.n_with_target:,} with a target)"
    return f"{results.n_rows:,} new rows"


def _headline(results: CheckResults) -> str:
    n_checks = len(results.findings)
    if results.verdict == "pass":
        headline = f"All {n_checks} checks pass." if n_checks > 1 else "The check passes."
        if results.n_rows and not results.n_with_target:
            headline += " Without values of a target, its error is not measured."
        return headline
    counts = Counter(finding.verdict for finding in results.findings)
    parts = [f"{n} {(_PLURAL if n > 1 else _SINGULAR)[key]}" for key in WORST_FIRST if (n := counts[key])]
    return f"Of {n_checks} check{'s' if n_checks > 1 else ''}, {', '.join(parts)}."


def _caveats(model: Model) -> list[str]:
    """The headlines of poor fits. A model may do all that is expected of it, and still be a poor model."""
    verdicts = [Verdict.from_model(part) for part in model.parts]
    poor = [verdict.headline for verdict in verdicts if verdict.grade == "poor" or verdict.has_severe_warning]
    return list(dict.fromkeys(poor))


def _draw_profile(model: Model, finding: Finding) -> str:
    """Draw the prediction through a trend's counterexample, as SVG in base 64."""
    from nanova.reporting.figures.canvas import render  # Matplotlib is slow to import.
    from nanova.reporting.figures.effects import plot_counterexample

    figure = plot_counterexample(finding.profile, labels.prediction_label(model.select(finding.target)))
    return b64encode(render(figure, "svg")).decode()
