"""Warnings as records. Code acts on their `code` and `severity`, and only people read their `message`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, Self

Severity = Literal["warning", "severe"]
# The held-out error, the shares, predictions at any setting, and the trends that a monotone fit guarantees.
Subject = Literal["error", "shares", "effects", "guarantees"]
ESTIMATES: tuple[Subject, ...] = ("error", "shares", "effects")

# Model files store these, so a released one must keep its spelling.
Code = Literal[
    # Reading a file.
    "other_sheets",
    "hidden_rows",
    "guessed_encoding",
    "comment_rows",
    "footer",
    "units_row",
    # What a table holds.
    "only_blanks_vary",
    "constant_input",
    "similar_categories",
    "unseen_distribution",
    "outside_distribution",
    "spreadsheet_error",
    "empty_cells",
    "few_rows",
    "uneven_weights",
    "extreme_regime",
    "rare_class",
    "missing_targets",
    "copy_of_target",
    "suspected_code",
    "outlier",
    "failed_region",
    "test_overlap",
    "column_set_aside",
    "summary_row",
    "possible_fractions",
    "guessed_decimal_mark",
    "merged_targets",
    # Training, and the quality of a fit.
    "diverged",
    "diverged_starts",
    "constant_prediction",
    "uniform_held_out_targets",
    "nothing_explained",
    "poor_fit",
    "screening_design",
    "duplicate_rows",
    "constrained_inputs",
    "near_duplicate_inputs",
    "aliased_terms",
    "partly_aliased_terms",
    "cancellation",
    "zero_region",
    "two_valued_target",
    "skewed_target",
    "monotone_contradicted",
    "monotone_costly",
    "errors_follow_order",
    "clustered_errors",
    "clusters_held_out",
    "refitted_by_cluster",
    "inapplicable_blank",
    "informative_blank",
    "too_few_components",
    "poor_samples",
    "blank_samples",
    "final_fit_worse",
    "no_terms",
    # New rows.
    "absent_columns",
    "missing_inputs",
    "blank_inputs",
    "between_levels",
    "unseen_category",
    "beyond_training_range",
    "feature_names",
    # Questions to a model, and changes to it.
    "unseen_combinations",
    "conditions_where_runs_failed",
    "nothing_varies",
    "little_variation",
    "dependent_inputs",
    "samples_where_runs_failed",
    "distorted_distribution",
    "gap_in_rows",
    "no_rows_near",
    "point_where_runs_failed",
    "rare_category",
    "terms_removed",
    "interactions_remain",
    "monotone_lost",
    "function_fails_on_blanks",
    "function_failed",
    "poor_fidelity",
    "goal_unreached",
    "negative_prediction",
    "probability_only_bounded",
    "limit_near_pile",
    "fewer_runs",
    "no_new_targets",
    "mirrors_training",
    "no_earlier_error",
    "unjudged_rows",
    # Files of earlier versions.
    "old_format",
    "legacy",
]


@dataclass(frozen=True)
class Diagnostic:
    """Something that was left out or guessed, or a reason to distrust a result.

    Parameters
    ----------
    code
        The kind of warning, such as "near_duplicate_inputs".
    message
        The cause and the next step, in words for the user.
    severity
        A "severe" warning makes some findings unreliable, however small the errors are.
    bears_on
        The subjects whose checks cannot pass, if it is severe.
    """

    code: Code
    message: str
    severity: Severity = "warning"
    bears_on: tuple[Subject, ...] = ()

    @classmethod
    def severe(cls, code: Code, message: str, bears_on: Iterable[Subject] = ESTIMATES) -> Self:
        """Make a severe warning. By default it bears on everything that is estimated from the rows."""
        return cls(code, message, "severe", tuple(bears_on))

    @property
    def is_severe(self) -> bool:
        """Whether it limits the verdict, and the checks that it bears on."""
        return self.severity == "severe"

    def prefixed(self, prefix: str) -> Self:
        """Return a copy whose message starts with what it concerns, such as a file's name."""
        return replace(self, message=f"{prefix}: {self.message}")

    def __str__(self) -> str:
        return self.message


def messages(diagnostics: Iterable[Diagnostic]) -> list[str]:
    """Return the sentences, for showing to the user."""
    return [diagnostic.message for diagnostic in diagnostics]
