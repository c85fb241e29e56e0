"""The screening of a table names regions, codes and constraints that are there, and no others."""

import numpy as np
import pandas as pd
import pytest
from made_up import table

from nanova import NeuralANOVA
from nanova.base.diagnostics import messages
from nanova.data.column import Column
from nanova.data.ingest.from_frame import build_dataset
from nanova.data.regions import find_region
from nanova.data.rows import Rows
from nanova.data.screening.constraints import find_constraints
from nanova.data.screening.informative_missing import fill_meaningful_blanks
from nanova.data.screening.outliers import find_missing_codes

# The warnings that say that a table is not what it seems.
ALARMS = {
    "informative_blank",
    "inapplicable_blank",
    "failed_region",
    "suspected_code",
    "extreme_regime",
    "copy_of_target",
    "duplicate_rows",
}


def rng():
    return np.random.default_rng(0)


def clean_table(rng, n_rows, signal):
    """Draw inputs and a target, of whose variance the inputs explain the share `signal`.

    Some tables have an id, dates, cells or targets that are empty at random, or noise that is skewed,
    heavy-tailed or uneven.
    """
    n_inputs = rng.integers(2, 9)
    z = rng.normal(size=(n_rows, n_inputs)) + rng.choice([0, 0.7]) * rng.normal(size=(n_rows, 1))
    table = pd.DataFrame({f"x{k}": as_recorded(rng, values) for k, values in enumerate(z.T)})
    f = np.tanh(z[:, 0]) + rng.normal(0, 0.5, n_inputs) @ z.T + rng.choice([0, 0.5]) * z[:, 0] * z[:, 1]
    f = (f - f.mean()) / f.std()
    noises = rng.normal(size=n_rows), rng.standard_t(4, n_rows), rng.gamma(2, size=n_rows) - 2
    noise = noises[rng.integers(3)] * (np.exp(0.3 * f) if rng.random() < 0.3 else 1)
    y = pd.Series(signal**0.5 * f + (1 - signal) ** 0.5 * noise / noise.std())
    if rng.random() < 0.3:
        table = table.mask(rng.random(table.shape) < 0.05)
    if rng.random() < 0.3:
        table["id"] = np.arange(n_rows)
        table["date"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(n_rows) // 6, "D")
    return table, y.mask(rng.random(n_rows) < rng.choice([0, 0, 0.1]) * (n_rows > 40))


def as_recorded(rng, z):
    """A standard normal input, as people might have recorded it."""
    level = np.digitize(z, [-0.8, 0, 0.8])
    category = np.array(list("pqrs"))[level]
    forms = (z, z, (20 + 3 * z).round(1), np.exp(z), (40 + 10 * z).round(), level, category)
    return forms[rng.integers(len(forms))]


def test_clean_tables_draw_no_alarm_before_the_fit():
    tables = (clean_table(np.random.default_rng(seed), 150, 0.8) for seed in range(30))
    datasets = [fill_meaningful_blanks(build_dataset(x, y.rename("y"))) for x, y in tables]
    alarms = [ALARMS & {diagnostic.code for diagnostic in dataset.diagnostics} for dataset in datasets]
    assert sum(map(bool, alarms)) <= 1


def test_a_region_is_a_box_or_some_categories_and_never_chance():
    x = np.c_[rng().random((400, 2)), rng().integers(3, size=400)]
    columns = [Column("a"), Column("b"), Column("kind", levels=("p", "q", "r"))]
    corner = find_region((x[:, 0] > 0.7) & (x[:, 2] == 1), x, columns)
    assert sorted(corner.describe(columns).split(" and ")) == ["'a' is above 0.7", "'kind' is 'q'"]
    assert not any(
        find_region(marks, x, columns) for marks in np.random.default_rng(1).random((40, 400)) < 0.2
    )


def test_a_category_that_always_failed_is_named():
    x = table(rng().random((90, 1))).assign(solver=list("pqr") * 30)
    assert "30 of the 30 where 'solver' is 'q'" in " ".join(
        messages(build_dataset(x, x.a.mask(x.solver == "q")).diagnostics)
    )


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ([-999] * 2, [-999]),
        ([-1] * 40, [-1]),
        ([-99] * 3 + [999] * 3, [-99, 999]),
        ([0] * 40, []),
        ([-999], [-999]),
        ([999], []),
    ],
)
def test_a_code_is_isolated_and_unless_it_is_unmistakable_repeated(extra, expected):
    assert find_missing_codes(np.r_[rng().uniform(0.1, 50, 300), extra]) == expected


def test_among_set_levels_only_a_usual_code_is_named():
    assert find_missing_codes(np.tile([-999, -998, 1, 2, 3, 4, 5], 9)) == [-999, -998]
    for levels in (2.0 ** np.arange(11), 10.0 ** np.arange(-9, 0), [1, 3, 9], [-1, 0, 1]):
        assert find_missing_codes(np.tile(levels, 9)) == []


def test_a_blank_that_only_changes_a_slope_is_informative():
    x, blank = table(rng().random((200, 3))), np.arange(200) % 5 < 2
    dataset = build_dataset(x.assign(a=x.a.mask(blank)), np.where(blank, 5, -5) * (x.b - 0.5))
    assert list(fill_meaningful_blanks(dataset).blanks) == [0]


def test_sums_and_products_are_named_and_dependence_is_not():
    a, b, c, d, e = rng().uniform(1, 2, (5, 80))
    x, columns = np.c_[a, b, c, d, a - 2 * b, c * d, a + c + 0.3 * e], list(map(Column, "abcdefg"))
    equations = [each.describe(columns) for each in find_constraints(Rows.from_arrays(x), columns)]
    assert equations == ["'a' − 2 · 'b' − 'e' = 0", "'c' × 'd' / 'f' = 1"]


def test_a_target_that_varies_by_round_off_is_refused():
    x = rng().random((40, 2))
    with pytest.raises(ValueError, match="only by round-off"):
        NeuralANOVA().fit(x, np.sin(x[:, 0]) ** 2 + np.cos(x[:, 0]) ** 2)
