"""Several targets, and curves."""

import io
import pickle
import re
from functools import partial
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, axis, compiled, meet, random_product
from scipy import stats

from nanova import NeuralANOVA, load
from nanova.base.errors import InputError
from nanova.base.threads import n_cores
from nanova.base.workers import side_by_side
from nanova.data.curves import CurvePCA, whittaker_smooth
from nanova.data.marginals import EmpiricalMarginal
from nanova.data.rows import Rows
from nanova.io.names import resolve_pattern
from nanova.product.bases import Polyline
from nanova.runs.tracking import MlflowClient
from nanova.trainers.hyperparameters import CURVES
from nanova.trainers.postprocess.compression import compress_to_tolerance

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

QUICK = {"optimizer": "kernel"}
ODD = "<b>*/ 50%"
T = np.linspace(0, 1, 30)


@pytest.fixture(scope="module", autouse=True)
def one_process():
    """A helper process would not see the fixture `one_hold_out`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        yield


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
    return NeuralANOVA(options=QUICK).fit(x := inputs(), targets(x))


@pytest.fixture(scope="module")
def curve():
    y = curves(x := inputs())
    blanks = np.random.default_rng(0).random(y.shape) < 0.03
    return NeuralANOVA(curve=True, distributions=dict.fromkeys("abc", stats.uniform())).fit(x, y.mask(blanks))


def test_each_target_gets_the_model_that_it_would_get_alone(several):
    x = inputs()
    for place, (name, y) in enumerate(targets(x).items()):
        alone, own = NeuralANOVA(options=QUICK).fit(x, y), several.target(name)
        np.testing.assert_array_equal(several.predict(x)[:, place], alone.predict(x))
        np.testing.assert_array_equal(
            np.array(several.predict_interval(x))[..., place], own.predict_interval(x)
        )
        pd.testing.assert_frame_equal(several.sensitivity().loc[name], alone.sensitivity())
        assert (several.rmse_[name], own._model.space.n_rows) == (alone.rmse_, y.count())
    assert [text[:26] for text in several.warnings_] == ["For 'CB_2': 30 of 150 rows"]


@pytest.mark.parametrize("kind", ["several", "curve"])
def test_the_tables_and_the_file_have_every_target(kind, request):
    fit, x = request.getfixturevalue(kind), inputs(4, seed=1).assign(b=[np.nan, 0.1, 0.5, 0.9])
    assert fit.sensitivity().index.names == ["target", "input"]
    assert fit.sobol().index.names == ["target", "term"]
    assert fit.sensitivity({"both": ["a", "c"]}).index.names == ["target", "group"]
    assert fit.effect("a").columns[0] == "target"
    assert_close(fit.terms(x).sum(axis=1), fit.predict(x).ravel("F"), 1e-4)
    assert fit.feature_importances_.sum() == pytest.approx(1)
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
    wanted, names = fit.predict(x), list(fit.rmse_.index.drop("all", errors="ignore"))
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


def test_a_curves_indices_are_exact_along_it_and_weighted_by_variance_in_all(curve):
    a, b, ac = T**2 / 12, np.sin(np.pi * T) ** 2 / 12, 16 * T**4 / 144
    table, (a, b, ac) = curve.sensitivity(), (np.r_[part.sum(), part[1:]] for part in (a, b, ac))
    assert not table.loc["t0"].total.any()
    for kind, parts in {
        "first": [a, b, 0 * a],
        "total": [a + ac, b, ac],
        "shapley": [a + ac / 2, b, ac / 2],
    }.items():
        wanted, found = np.ravel(parts / (a + b + ac), "F"), table.drop("t0")
        np.testing.assert_allclose(found[kind], wanted, atol=0.005)
        assert (
            (found[f"{kind}_low"] - 1e-4 <= wanted) & (wanted <= found[f"{kind}_high"] + 1e-4)
        ).mean() > 0.9
    assert curve.sobol().share["all", "a:c"] == pytest.approx(ac[0] / (a + b + ac)[0], abs=0.005)
    assert len(curve._model.components) <= 4


def test_a_sample_of_a_curve_is_a_model_of_its_own(curve):
    x = inputs(50, seed=1)
    curve.target("t20").save("model.nanova")
    own = load("model.nanova")
    assert_close(own.predict(x), curves(x).t20, 0.005)
    pd.testing.assert_frame_equal(own.sensitivity(), curve.sensitivity().loc["t20"], atol=0.005)
    assert own.effect("b").eval("low <= effect <= high").all()


def test_a_noisy_curve_with_dependent_inputs_keeps_its_intervals_when_one_is_missing():
    def dependent(seed):
        x, rng = inputs(300, seed).assign(c=lambda x: (x.b + x.c / 2) / 1.5), np.random.default_rng(seed)
        return x, curves(x) + rng.normal(0, 0.05, (300, len(T)))

    fit, (x, y) = NeuralANOVA(curve=True, options=QUICK).fit(*dependent(0)), dependent(1)
    for given in (x, x.drop(columns="a"), x.drop(columns="b")):
        low, high = fit.predict_interval(given)
        assert 0.85 < np.mean((low <= y) & (y <= high)) < 0.97
    assert (
        np.std(fit.predict(given) - y, axis=None)
        < np.std(fit.predict(given, missing="drop") - y, axis=None) * 0.7
    )
    assert_close(fit.target("t15").predict(given), fit.predict(given)[:, 15], 1e-4)


@pytest.mark.parametrize("fault", ["short runs", "junk of no weight"])
def test_rows_that_say_little_do_not_bend_a_curves_indices(fault):
    x, rng = inputs(200), np.random.default_rng(1)
    y = np.outer(x.a, T) + np.outer(x.b, T**4) + np.outer(x.c, 1 - T) + rng.normal(0, 0.01, (200, len(T)))
    weight = np.ones(200)
    if fault == "short runs":
        y[:100, 15:] = np.nan
    else:
        y[:15], weight[:15] = rng.normal(0, 100, (15, len(T))), 1e-9
    last = NeuralANOVA(curve=True, options=QUICK).fit(x, y, weight).sensitivity().loc["y30", "a"]
    assert last.total_low < x.a.var() / (x.a.var() + x.b.var()) < last.total_high < last.total_low + 0.05


def test_a_curve_that_few_components_cannot_hold_says_so(monkeypatch):
    for module in ("curve", "curve_components"):
        monkeypatch.setattr(f"nanova.fitting.{module}.CURVES", CURVES._replace(max_components=2))
    x = inputs(100)
    fit = NeuralANOVA(curve=True, options=QUICK).fit(
        x, np.tanh(20 * (T - x[["a"]].to_numpy())) + x[["b"]].to_numpy()
    )
    assert any("needs more than the 2 components" in text for text in fit.warnings_)
    assert fit.sensitivity().eval("total_high - total_low")["y15", "a"] > 0.1


def test_a_component_that_cannot_be_compressed_is_kept():
    rng = np.random.default_rng(0)
    axes = [
        axis(Polyline(np.linspace(0, 1, 12)), EmpiricalMarginal(rng.random(50)), rng, 8) for _ in range(4)
    ]
    network, rows = (
        random_product(axes, (0, 1, 2, 3), 4, rng, rank=60),
        Rows.from_arrays(rng.random((100, 4))),
    )
    assert compress_to_tolerance(network, rows, 1e-9, rng) is network
    assert compress_to_tolerance(network, rows, np.inf, rng).rank == 16


def test_blanks_are_filled_from_the_components_and_only_noise_is_smoothed():
    rng, whole = np.random.default_rng(0), curves(inputs()).to_numpy()
    found = CurvePCA.fit(holes := np.where(rng.random(whole.shape) < 0.1, np.nan, whole), np.ones(150))
    assert_close(found.means + found.scores(holes, 3).values @ found.loadings(3), whole, 2e-3)
    wave, errors = np.sin(np.linspace(0, 6, 200))[None], np.full((1, 200), 0.1)
    assert np.std(whittaker_smooth(rng.normal(wave, errors), errors) - wave) < 0.03
    assert_close(whittaker_smooth(np.sign(wave), 1e-9 * errors), np.sign(wave))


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
    assert (status, "Report: run/report.html" in out) == (0, True)
    assert nanova("report", "run", "--out", "again")[0] == 0
    for folder in ("run", "again"):
        page, shares = Path(folder, "report.html").read_text("utf-8"), pd.read_csv(f"{folder}/inputs.csv")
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


def test_a_pattern_yields_to_a_name_and_reads_brackets_as_they_are():
    names = ["T1 [K]", "T2 [K]", "T3 [s]", "a*b", "aab"]
    assert resolve_pattern("t* [K]", names, "column") == ["T1 [K]", "T2 [K]"]
    assert resolve_pattern("T?*", names, "column", spared=["T2 [K]"]) == ["T1 [K]", "T3 [s]"]
    assert resolve_pattern("a*b", names, "column") == ["a*b"]
    with pytest.raises(InputError, match="No column fits the pattern 'x"):
        resolve_pattern("x*", names, "column")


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


def test_jobs_run_side_by_side_and_share_the_cores(monkeypatch):
    """Each job waits for the other's file, so they end only if they run at once."""
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    jobs = [partial(meet, *names) for names in ("ab", "ba")]
    assert side_by_side("helpers", jobs, "job") == [True, True]
    assert side_by_side("pathlib", [n_cores, n_cores], "job") == [1, 1]
