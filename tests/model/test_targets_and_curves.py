"""Models of several targets, and of curves."""

import io
import pickle
import re
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, compiled
from scipy import stats

from nanova import NeuralANOVA, load
from nanova.base.errors import InputError
from nanova.runs.tracking import MlflowClient
from nanova.trainers.hyperparameters import CURVES

pytestmark = pytest.mark.filterwarnings("ignore:Outside the training range")

KERNEL = {"optimizer": "kernel"}
ODD = "<b>*/ 50%"
T = np.linspace(0, 1, 30)


def inputs(n_rows=150, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).random((n_rows, 3)), columns=list("abc"))


def targets(x):
    y = pd.DataFrame({"CB_1": x.a + x.b * x.c, "CB_2": 100 * np.sin(4 * x.b), ODD: x.c**2 - x.a})
    return y.assign(CB_2=y.CB_2.mask(x.index % 5 == 0))


def curves(x):
    """The first sample never varies. Each factor less its mean has the variance 1 / 12."""
    a, b, c = x.to_numpy().T[..., None] - 1 / 2
    return pd.DataFrame(3 + a * T + b * np.sin(np.pi * T) + 4 * a * c * T**2).add_prefix("t")


@pytest.fixture(scope="module")
def several():
    with pytest.warns(UserWarning, match="30 of 150 rows are left out"):
        return NeuralANOVA(options=KERNEL).fit(x := inputs(), targets(x))


@pytest.fixture(scope="module")
def curve():
    y = curves(x := inputs())
    blanks = np.random.default_rng(0).random(y.shape) < 0.03
    estimator = NeuralANOVA(curve=True, distributions=dict.fromkeys("abc", stats.uniform()))
    with pytest.warns(UserWarning, match="samples are blank"):
        return estimator.fit(x, y.mask(blanks))


@pytest.mark.filterwarnings("ignore:30 of 150 rows are left out")
def test_each_target_gets_the_model_that_it_would_get_alone(several):
    x = inputs()
    for index, (name, y) in enumerate(targets(x).items()):
        alone = NeuralANOVA(options=KERNEL).fit(x, y)
        selected = several.target(name)
        np.testing.assert_array_equal(several.predict(x)[:, index], alone.predict(x))
        np.testing.assert_array_equal(
            np.array(several.predict_interval(x))[..., index], selected.predict_interval(x)
        )
        pd.testing.assert_frame_equal(several.sensitivity().loc[name], alone.sensitivity())
        assert several.rmse_[name] == alone.rmse_
        assert selected._model.space.n_rows == y.count()
    assert [diagnostic.code for diagnostic in several._model.diagnostics] == ["missing_targets"]
    assert [text[:26] for text in several.warnings_] == ["For 'CB_2': 30 of 150 rows"]


@pytest.mark.parametrize("kind", ["several", "curve"])
def test_the_tables_and_the_file_have_every_target(kind, request):
    fit = request.getfixturevalue(kind)
    x = inputs(4, seed=1).assign(b=[np.nan, 0.1, 0.5, 0.9])
    assert fit.sensitivity().index.names == ["target", "input"]
    assert fit.sobol().index.names == ["target", "term"]
    assert fit.sensitivity({"both": ["a", "c"]}).index.names == ["target", "group"]
    assert fit.effect("a").columns[0] == "target"
    terms = fit.terms(x, max_order=3).drop(columns="rest")
    assert_close(terms.sum(axis=1), fit.predict(x).ravel("F"), 1e-4)
    assert fit.plot_indices().axes
    assert "What drives" in fit._repr_html_()
    with pytest.raises(InputError, match=r"fit\.target\("):
        fit.plot_row(x.iloc[0])
    with pytest.raises(InputError, match="Unknown target 'other'"):
        fit.target("other")
    fit.save("model.nanova")
    for again in (load("model.nanova"), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_array_equal(again.predict_interval(x), fit.predict_interval(x))
        pd.testing.assert_frame_equal(again.sensitivity(), fit.sensitivity())


@pytest.mark.parametrize("kind", ["several", "curve"])
def test_c_and_the_command_agree_with_python(kind, request, nanova):
    (fit := request.getfixturevalue(kind)).save("model.nanova")
    x = inputs(20, seed=1).mask(inputs(20, seed=2) < 0.2)
    wanted = fit.predict(x)
    names = list(fit.rmse_.index.drop("all", errors="ignore"))
    (every,) = compiled(nanova, "glue_predict", n_targets=len(names))
    (last,) = compiled(nanova, "glue_predict", flags=("--target", names[-1]))
    assert_close(list(map(every, rows := np.ascontiguousarray(x))), wanted)
    assert_close(list(map(last, rows)), wanted[:, -1], 1e-4)
    x.assign(run=range(20)).to_csv("new.csv", index=False)
    lines = pd.read_csv(
        io.StringIO(nanova("predict", "model.nanova", "new.csv", "--keep", "run", "--explain")[1])
    )
    assert list(lines.target) == names * 20
    assert list(lines.row) == list(lines.run + 1) == list(np.repeat(range(1, 21), len(names)))
    assert_close(lines.prediction, wanted.ravel())
    assert_close(lines.prediction_high, fit.predict_interval(x)[1].ravel())


def test_importances_are_the_mean_of_the_targets_shapley_effects(several):
    """The tolerance allows for the training values not being exactly uniform."""
    effects = [np.array([12, 3.5, 3.5]) / 19, [0, 1, 0], np.array([15, 0, 16]) / 31]
    np.testing.assert_allclose(several.feature_importances_, np.mean(effects, axis=0), atol=0.03)


def test_a_curves_indices_are_exact_along_it_and_weighted_by_variance_in_all(curve):
    a = T**2 / 12
    b = np.sin(np.pi * T) ** 2 / 12
    ac = 16 * T**4 / 144
    table = curve.sensitivity()
    a, b, ac = (np.r_[part.sum(), part[1:]] for part in (a, b, ac))
    assert not table.loc["t0"].total.any()
    for kind, parts in {
        "first": [a, b, 0 * a],
        "total": [a + ac, b, ac],
        "shapley": [a + ac / 2, b, ac / 2],
    }.items():
        wanted = np.ravel(parts / (a + b + ac), "F")
        indices = table.drop("t0", level="target")
        np.testing.assert_allclose(indices[kind], wanted, atol=0.005)
        assert (
            (indices[f"{kind}_low"] - 1e-4 <= wanted) & (wanted <= indices[f"{kind}_high"] + 1e-4)
        ).mean() > 0.9
    assert curve.sobol().share["all", "a:c"] == pytest.approx(ac[0] / (a + b + ac)[0], abs=0.005)
    shapley = np.array([a + ac / 2, b, ac / 2])[:, 0]
    np.testing.assert_allclose(curve.feature_importances_, shapley / shapley.sum(), atol=0.005)
    assert len(curve._model.components) <= 4


def test_a_sample_of_a_curve_is_a_model_of_its_own(curve):
    x = inputs(50, seed=1)
    curve.target("t20").save("model.nanova")
    sample = load("model.nanova")
    assert_close(sample.predict(x), curves(x).t20, 0.005)
    pd.testing.assert_frame_equal(sample.sensitivity(), curve.sensitivity().loc["t20"], atol=0.005)
    effect = sample.effect("b")
    truth = (effect.b - 1 / 2) * np.sin(np.pi * T[20])
    assert truth.between(effect.low, effect.high).mean() > 0.8
    assert (effect.high - effect.low).max() < 0.05


@pytest.mark.filterwarnings("ignore:.*samples are fitted poorly", "ignore:There is no column")
def test_a_noisy_curve_with_dependent_inputs_keeps_its_intervals_when_one_is_missing():
    def dependent(seed):
        x = inputs(300, seed).assign(c=lambda x: (x.b + x.c / 2) / 1.5)
        rng = np.random.default_rng(seed)
        return x, curves(x) + rng.normal(0, 0.05, (300, len(T)))

    fit = NeuralANOVA(curve=True, options=KERNEL).fit(*dependent(0))
    x, y = dependent(1)
    for known in (x, x.drop(columns="a"), x.drop(columns="b")):
        low, high = fit.predict_interval(known)
        assert 0.85 < np.mean((low <= y) & (y <= high)) < 0.97
    assert (
        np.std(fit.predict(known) - y, axis=None)
        < np.std(fit.predict(known, missing="drop") - y, axis=None) * 0.7
    )
    assert_close(fit.target("t15").predict(known), fit.predict(known)[:, 15], 1e-4)


@pytest.mark.filterwarnings("ignore:.*samples are blank")
@pytest.mark.parametrize("fault", ["short runs", "junk of no weight"])
def test_rows_that_say_little_do_not_bend_a_curves_indices(fault):
    x = inputs(200)
    rng = np.random.default_rng(1)
    y = np.outer(x.a, T) + np.outer(x.b, T**4) + np.outer(x.c, 1 - T) + rng.normal(0, 0.01, (200, len(T)))
    weight = np.ones(200)
    if fault == "short runs":
        y[:100, 15:] = np.nan
    else:
        y[:15] = rng.normal(0, 100, (15, len(T)))
        weight[:15] = 1e-9
    last = NeuralANOVA(curve=True, options=KERNEL).fit(x, y, weight).sensitivity().loc["y30", "a"]
    assert last.total_low < x.a.var() / (x.a.var() + x.b.var()) < last.total_high < last.total_low + 0.05


@pytest.mark.filterwarnings(
    "ignore:The curve needs more", "ignore:.*samples are fitted poorly", "ignore:.*unexplained"
)
def test_a_curve_that_few_components_cannot_hold_says_so(monkeypatch):
    for module in ("curve", "curve_components"):
        monkeypatch.setattr(f"nanova.fitting.{module}.CURVES", CURVES._replace(max_components=2))
    x = inputs(100)
    fit = NeuralANOVA(curve=True, options=KERNEL).fit(
        x, np.tanh(20 * (T - x[["a"]].to_numpy())) + x[["b"]].to_numpy()
    )
    assert "too_few_components" in [diagnostic.code for diagnostic in fit._model.diagnostics]
    assert fit.sensitivity().eval("total_high - total_low")["y15", "a"] > 0.1


@pytest.mark.usefixtures("blank_figures")
@pytest.mark.parametrize("kind", ["several", "curve"])
def test_one_command_writes_one_model_one_report_and_one_run(kind, nanova, shared_store):
    x = inputs()
    y = targets(x).assign(ok=np.where(x.a > x.b, "yes", "no")) if kind == "several" else curves(x)
    flags = (
        ["--target", "cb_*", "--target", ODD, "--target", "ok"]
        if kind == "several"
        else ["--target", "t*", "--curve"]
    )
    x.join(y).to_csv("runs.csv", index=False)
    status, out, _ = nanova(
        "fit", "runs.csv", "optimizer=kernel", f"tracking.experiment={kind}", *flags, "--out", "run"
    )
    assert status == 0
    assert "Report: run/report.html" in out
    assert nanova("report", "run", "--out", "again")[0] == 0
    for folder in ("run", "again"):
        page = Path(folder, "report.html").read_text("utf-8")
        shares = pd.read_csv(f"{folder}/inputs.csv")
        assert re.search('<img class="(.*?)"', page)[1] == "map"
        assert len(ids := re.findall(' id="(.*?)"', page)) == len(set(ids))
        assert set(re.findall('href="#(.*?)"', page)) <= set(ids)
        assert ODD not in page
        assert list(shares.target.unique()) == ["all"] * (kind == "curve") + list(y)
        assert {pd.read_csv(path).columns[0] for path in Path(folder).glob("*.csv")} == {"target"}
    client = MlflowClient(shared_store)
    (run,) = client.search_runs([client.get_experiment_by_name(kind).experiment_id])
    assert ("4_ok/auc" if kind == "several" else "total/1_a") in run.data.metrics
    served = mlflow.pyfunc.load_model(client.download_artifacts(run.info.run_id, "model")).predict(x)
    pd.testing.assert_frame_equal(served, pd.DataFrame(load("run/model.nanova").predict(x), columns=list(y)))


@pytest.mark.parametrize(
    ("settings", "change", "cause"),
    [
        ({}, lambda y: y, "'t0' is constant"),
        ({"curve": True}, lambda y: y.t3, "needs several targets"),
        ({"curve": True}, lambda y: 0 * y, "the same in every row"),
        ({"curve": True}, lambda y: y.assign(t2=np.nan), "sample 3 of the curve has a value in 0"),
        ({"curve": True}, lambda y: y.rename(columns={"t2": "all"}), "Rename it"),
        ({"curve": True, "link": "log"}, lambda y: y, "neither a link nor"),
        ({"curve": True, "model": "mixed"}, lambda y: y, "needs model=product"),
    ],
)
def test_targets_that_cannot_be_fitted_are_refused(settings, change, cause):
    with pytest.raises(InputError, match=cause):
        NeuralANOVA(**settings).fit(x := inputs(30), change(curves(x)))
