"""The result of `nanova check`: on the console, as a page for whoever approves the model, and as CSV."""

import textwrap
from base64 import b64encode
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nanova.base.diagnostics import Diagnostic, messages
from nanova.checks.checker import CheckResults
from nanova.checks.result import Finding, Kind
from nanova.io.files import to_csv
from nanova.reporting.html.rendering import render_page, version_and_date
from nanova.reporting.text import labels
from nanova.reporting.text.console import WIDTH
from nanova.reporting.text.verdict import Verdict

PAGE_FILE, TABLE_FILE = "check.html", "checks.csv"
_OF_AN_INPUT: tuple[Kind, ...] = ("input_drift", "input_range")
_MOST_DRAWN = 12
_VERBS = {
    "fail": ("fails", "fail"),
    "undecided": ("is undecided", "are undecided"),
    "pass": ("passes", "pass"),
}


class CheckedFile(NamedTuple):
    name: str
    checksum: str


def format_check_results(checks: CheckResults) -> str:
    """The checks of single inputs are many, so those that pass are only counted."""

    def entry(name: str, finding: Finding) -> str:
        detail = textwrap.fill(
            finding.detail, WIDTH, initial_indent=" " * 11, subsequent_indent=" " * 11, break_on_hyphens=False
        )
        title = textwrap.fill(
            f"{finding.verdict:<11}{_titled(checks, name, finding)}", WIDTH, subsequent_indent=" " * 13
        )
        return f"{title}\n{detail}"

    parts = []
    if checks.expected:
        parts.append([f"Expectations of {_subject(checks)}", *(entry(*one) for one in checks.expected)])
    if checks.watched:
        shown = [one for one in checks.watched if one[1].verdict != "pass" or one[1].kind not in _OF_AN_INPUT]
        hidden = len(checks.watched) - len(shown)
        counted = [f"{'pass':<11}{hidden} checks of the inputs' drift and range"] * bool(hidden)
        parts.append(
            [
                f"{_rows(checks)}, beside the training rows",
                *(entry(*one) for one in shown),
                *counted,
            ]
        )
    return "\n\n".join(map("\n".join, [*parts, [_headline(checks), *_caveats(checks)]]))


def render_check_files(
    checks: CheckResults, sources: Mapping[str, CheckedFile], notices: Sequence[Diagnostic]
) -> dict[str, bytes]:
    """A counterexample's file is named for its line of the table, counted from 1."""
    model, kinds = checks.model, ("model", "table", "expectations")
    checksums = {f"{kind}_sha256": sources[kind].checksum if kind in sources else None for kind in kinds}
    drawn = [n for n, (_, finding) in enumerate(checks.expected) if finding.line is not None][:_MOST_DRAWN]

    def row(name: str, finding: Finding) -> dict[str, Any]:
        return finding._asdict() | {"check": _titled(checks, name, finding)}

    values = {
        "subject": _subject(checks),
        "verdict": checks.verdict,
        "headline": _headline(checks),
        "caveats": _caveats(checks),
        "expected": [row(*one) for one in checks.expected],
        "drawings": {n + 1: _drawing(checks, *checks.expected[n]) for n in drawn},
        "watched": [row(*one) for one in checks.watched],
        "rows": _rows(checks),
        "fits": [
            (part.response.label, Verdict.from_model(part), labels.describe_assumptions(part))
            for part in model.parts
        ],
        "warnings": messages([*notices, *model.diagnostics]),
        "sources": sources,
        "made": version_and_date(),
    }
    examples = {f"counterexamples/{n + 1}.csv": to_csv(rows) for n, rows in checks.counterexamples.items()}
    return examples | {
        TABLE_FILE: to_csv(checks.as_table().assign(**checksums)),
        PAGE_FILE: render_page("checks.html", values),
    }


def _subject(checks: CheckResults) -> str:
    model = checks.model
    return f"{len(model.targets)} targets" if len(model.targets) > 1 else labels.prediction_label(model)


def _rows(checks: CheckResults) -> str:
    is_partial = 0 < checks.n_judged < checks.n_rows
    return f"{checks.n_rows:,} new rows" + f" ({checks.n_judged:,} with a target to judge by)" * is_partial


def _titled(checks: CheckResults, name: str, finding: Finding) -> str:
    return f"{name}: {finding.check}" if len(checks.model.targets) > 1 else finding.check


def _headline(checks: CheckResults) -> str:
    counts = Counter(finding.verdict for _, finding in (*checks.expected, *checks.watched))
    if checks.verdict == "pass":
        passed = f"All {counts.total()} checks pass." if counts.total() > 1 else "The check passes."
        is_unjudged = checks.n_rows and not checks.n_judged
        return passed + " Without values of a target, its error is not measured." * bool(is_unjudged)
    listed = [
        f"{n} {_VERBS[verdict][n > 1]}"
        for verdict, n in sorted(counts.items(), key=lambda one: list(_VERBS).index(one[0]))
    ]
    return f"Of {counts.total()} check{'s' * (counts.total() > 1)}, {', '.join(listed)}."


def _caveats(checks: CheckResults) -> list[str]:
    """A model may do all that is expected of it, and still be a poor model."""
    verdicts = map(Verdict.from_model, checks.model.parts)
    return list(
        dict.fromkeys(
            verdict.headline for verdict in verdicts if verdict.grade == "poor" or verdict.has_severe_warning
        )
    )


def _drawing(checks: CheckResults, name: str, finding: Finding) -> str:
    from nanova.reporting.figures.canvas import render  # Matplotlib is slow to import.
    from nanova.reporting.figures.effects import plot_counterexample

    figure = plot_counterexample(finding.line, labels.prediction_label(checks.model.select(name)))
    return b64encode(render(figure, "svg")).decode()
