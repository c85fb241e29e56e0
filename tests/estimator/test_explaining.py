"""What a fitted model shows of itself: effects, figures and the report, whether fresh, loaded or cloned."""

import io
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close
from matplotlib.collections import QuadMesh
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel

from nanova import NeuralANOVA, decompose, load

PLOTS = ("plot_indices", "plot_effects", "plot_pairs", "plot_fit")
SHIFTS = {"<b>p": -1.0, "q": 0.0, "r": 1.0}
EXACT = {"optimizer": "lm"}


def function(table):
    return 50 + 3 * table.a + 2 * table.a * table.low + table.kind.map(SHIFTS) * (1 + 0.5 * table.a)


@pytest.fixture(scope="module")
def table():
    """Every column has mean zero, so the function's parts are its terms."""
    rng = np.random.default_rng(0)
    even = np.linspace(-1, 1, 300)
    kinds = rng.permutation(np.resize(list(SHIFTS), 300))
    return pd.DataFrame({"a": rng.permutation(even), "low": rng.permutation(even), "kind": kinds})


@pytest.fixture(scope="module")
def fresh(table):
    with pytest.warns(UserWarning, match="'id' is set aside"):
        return NeuralANOVA(options=EXACT).fit(table.assign(id=range(300))[["id", *table]], function(table))


@pytest.fixture(scope="module")
def loaded(fresh, tmp_path_factory):
    fresh.save(path := tmp_path_factory.mktemp("saved") / "model.nanova")
    return load(path)


@pytest.fixture(scope="module")
def cloned(table):
    return decompose(SimpleNamespace(predict=function), table, max_evaluations=300)


@pytest.fixture(params=["fresh", "loaded", "cloned"])
def fit(request):
    return request.getfixturevalue(request.param)


def pixels(figure):
    figure.savefig(buffer := io.BytesIO(), format="raw")
    return buffer.getvalue()


def text_of(page):
    return re.sub(r"(?s)<img [^>]*>|<pre>.*</pre>", "", Path(page).read_text("utf-8"))


def test_effects_are_the_functions_terms(fit):
    a = fit.effect("a")
    kind = fit.effect("KIND")
    pair = fit.effect("kind", "a")
    assert list(pair) == ["kind", "a", "effect", "low", "high", "rows"]
    for column in ("effect", "low", "high"):
        assert_close(a[column], 3 * a.a, 1e-4)
        assert_close(kind[column], kind.kind.map(SHIFTS), 1e-4)
        assert_close(pair[column], 0.5 * pair.a * pair.kind.map(SHIFTS), 1e-3)
    assert a.rows.sum() == 300
    assert list(kind.rows) == [100] * 3
    assert fit.effect("kind:a").equals(pair)
    assert list(fit.effect("a", "low"))[:2] == ["a", "`low`"]


@pytest.mark.filterwarnings("ignore:.*unexplained")
def test_with_noise_an_effects_bounds_are_about_as_wide_as_a_regressions(table):
    """With noise of 1 in 300 rows, a line's slope has a standard error of 0.1, so ±0.16·|a| is 90%."""
    y = 3 * table.a + np.random.default_rng(0).normal(size=300)
    options = {"optimizer": "waves"}
    effect = NeuralANOVA(fit_order=1, options=options).fit(table[["a"]], y).effect("a")
    outer = effect[effect.a.abs() > 0.5]
    assert 0.1 < np.median((outer.high - outer.low) / 2 / outer.a.abs()) < 0.35
    assert np.mean((effect.low < 3 * effect.a) & (3 * effect.a < effect.high)) > 0.7


def test_importances_are_the_shapley_effects_of_the_columns(fit, table):
    v = table.a.var(ddof=0)
    w = 2 / 3
    variances = np.array([9 * v + 2 * v**2 + v * w / 8, 2 * v**2, w + v * w / 8])
    expected = pd.Series(variances / variances.sum(), table.columns).reindex(
        fit.feature_names_in_, fill_value=0
    )
    np.testing.assert_allclose(fit.feature_importances_, expected, atol=1e-5)
    assert list(fit.feature_names_in_[SelectFromModel(fit, prefit=True).get_support()]) == ["a"]


def test_a_loaded_model_draws_and_reports_what_the_fresh_one_does(fresh, loaded, table):
    for plot in PLOTS:
        assert pixels(getattr(loaded, plot)()) == pixels(getattr(fresh, plot)())
    assert pixels(loaded.plot_row(table[:1])) == pixels(fresh.plot_row(table.iloc[0]))
    fresh.report("fresh.html")
    loaded.report("new/")
    assert text_of("fresh.html") == text_of("new/report.html")
    assert loaded.warnings_ == fresh.warnings_
    assert [text.partition(".")[0] for text in fresh.warnings_] == [
        "Column 'id' is set aside: it looks like an id"
    ]
    assert "looks like an id" in text_of("fresh.html")


def test_a_clone_reports_its_fidelity_and_keeps_it_when_saved(cloned):
    cloned.save("clone.nanova")
    (again := load("clone.nanova")).report("report.html")
    assert again.fidelity_ == cloned.fidelity_
    assert again.n_evaluations_ == 300
    assert "from 300 evaluations of it. Of those, 45 were kept" in text_of("report.html")


def test_the_figures_show_the_tables(fit):
    bars = [bar.get_width() for bar in fit.plot_indices().axes[0].patches]
    indices = fit.sensitivity().sort_values("total")
    np.testing.assert_allclose(bars, [*indices["first"], *indices.total])
    strongest, *others = fit.plot_effects().axes
    np.testing.assert_allclose(strongest.lines[-1].get_xydata(), fit.effect("a")[["a", "effect"]])
    assert [ax.get_xlabel() for ax in others] == ["kind", "low"]
    assert [ax.get_xlabel() for ax in fit.plot_effects(["low"]).axes] == ["low"]
    observed, predicted = fit.plot_fit().axes[0].collections[0].get_offsets().T
    assert np.abs(observed - predicted).max() < 0.02 * np.ptp(observed)
    assert np.ptp(observed) > 5


def test_pair_maps_share_one_colour_scale(fit):
    *maps, _ = (item for ax in fit.plot_pairs().axes for item in ax.collections if isinstance(item, QuadMesh))
    peaks = [np.abs(mesh.get_array()).max() for mesh in maps]
    assert peaks == pytest.approx([2, 0.5], abs=0.1)
    assert {mesh.get_clim() for mesh in maps} == {(-peaks[0], peaks[0])}


def test_a_waterfall_leads_from_the_mean_to_the_prediction(fit):
    (ax,) = fit.plot_row({"a": 0.5, "low": -0.25, "kind": "r"}).axes
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert names[:5] == ["mean", "a = 0.5", "kind = r", *names[3:5]]
    assert set(names[3:5]) == {"a with low", "a with kind"}
    steps = dict(zip(names[1:], ((bar.get_x(), bar.get_width()) for bar in ax.patches), strict=False))
    assert steps["a = 0.5"] == pytest.approx((50, 1.5), abs=1e-3)
    assert steps["kind = r"] == pytest.approx((51.5, 1), abs=1e-3)
    assert steps["a with low"][1] == pytest.approx(-0.25, abs=1e-3)
    assert ": 52.50 (90% interval" in ax.figure.get_suptitle()
    assert "Missing: a" in fit.plot_row({"a": None, "low": 0, "kind": "q"}).get_suptitle()


def test_a_saved_map_knows_where_rows_lie_from_cells_of_several_rows():
    a, b = np.random.default_rng(0).random((2, 600))
    fit = NeuralANOVA(options=EXACT).fit(pd.DataFrame({"a": a, "b": a + 0.3 * b}), a * b)
    pair = fit.effect("a", "b")
    gap = pair.b - pair.a
    assert pair.rows[gap.between(0.1, 0.2)].min() > 0
    assert pair.rows[gap.abs() > 0.7].max() == 0
    assert fit._model.space.pair_counts[0].counts.mean() > 2.5


def test_the_papers_network_and_an_additive_model_draw_too(table):
    x = table[["a", "low"]].to_numpy()
    mixed = NeuralANOVA("mixed", options={"model.width": 6, "optimizer.max_steps": 20}).fit(
        x, x[:, 0] + x.prod(axis=1)
    )
    pair = mixed.effect("x1", "x2")
    assert np.std(pair.effect - pair.x1 * pair.x2) < 0.02
    assert pair.low.isna().all()
    assert all(getattr(mixed, plot)()._repr_png_().startswith(b"\x89PNG") for plot in PLOTS)
    assert len(mixed.plot_row(x[0]).axes[0].patches) == 3
    assert "Missing: x1" in mixed.plot_row([pd.NA, 0.5]).get_suptitle()
    additive = NeuralANOVA(fit_order=1, options={"optimizer": "lm"}).fit(x, x.sum(axis=1))
    assert "No two inputs interact" in additive.plot_pairs().axes[0].texts[0].get_text()


def test_faulty_requests_are_named(fresh, table):
    for request, cause in (
        (lambda: fresh.effect("aa"), "Unknown input 'aa'"),
        (lambda: fresh.effect("a", "a"), "two different ones"),
        (lambda: fresh.effect("a", "low", "kind"), "one input, or two"),
        (lambda: fresh.plot_effects([]), "no input to draw"),
        (lambda: fresh.plot_row(table), "one row.*given 300"),
    ):
        with pytest.raises(ValueError, match=cause):
            request()
    with pytest.raises(NotFittedError):
        NeuralANOVA().plot_fit()
    assert not hasattr(NeuralANOVA(), "feature_importances_")


def test_a_notebook_shows_the_ranked_inputs(fresh, table):
    html = fresh._repr_mimebundle_()["text/html"]
    assert re.findall(r'<td style="text-align: left">(\w+)', html) == ["a", "kind", "low"]
    assert f"{fresh.sensitivity().total['a']:.1%}" in html == fresh._repr_html_()
    assert "NeuralANOVA" in NeuralANOVA()._repr_html_()
    odd = NeuralANOVA(fit_order=1, options={"optimizer": "lm"}).fit(
        table[["a"]].set_axis(["<i>"], axis=1), table.a
    )
    assert "&lt;i&gt;" in odd._repr_html_()


@pytest.mark.parametrize("place", ["terminal", "notebook", "pipe"])
def test_progress_shows_only_where_somebody_watches(place, table, monkeypatch):
    stream = io.StringIO()
    shell = SimpleNamespace(kernel=None)
    stream.isatty = lambda: place == "terminal"
    monkeypatch.setattr("multiprocessing.parent_process", lambda: None)
    monkeypatch.setattr(sys, "stderr", stream)
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    decompose(lambda x: x[:, 0], table[["a"]], max_evaluations=40)
    shown = [stage in stream.getvalue() for stage in ("evaluating f", "clone, lm", "analysis")]
    assert shown == [place != "pipe"] * 3
