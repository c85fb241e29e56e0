"""What released versions stored. Every release must open these as they are: never write them anew."""

import io
import json
import pickle
import re
import shutil
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, TINY, contents
from sklearn.base import clone

from nanova import load
from nanova.experiments.compose import Composer
from nanova.experiments.paper.jobs import plan_jobs
from nanova.runs.serving import pyfunc  # With telemetry off.
from nanova.storage import archive as storage
from nanova.storage import schema
from nanova.storage.codec import OneOf, Record

FROZEN = Path(__file__).parent / "frozen" / "version1"
VERSION_2 = FROZEN.with_name("version2")
KINDS = sorted(path.stem for path in VERSION_2.glob("*.nanova"))
RELEASE = FROZEN.with_name("release1")  # Besides model files: a run folder, an MLflow model, and pickles.
RELEASE_2 = FROZEN.with_name("release2")
RENAMED = {  # From the keys of version 2 to those of today.
    "target": "column",
    "uncertainty": "posterior",
    "joint": "input_mixture",
    "weighing": "stacking",
    "ranked": "has_indices",
    "grain": "support",
    "baseline": "drift_reference",
    "cloning": "surrogate",
}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def assert_same(actual, expected):
    numbers = expected.select_dtypes("number")
    np.testing.assert_allclose(
        actual[numbers.columns], numbers, rtol=0, atol=1e-12 * np.ptp(numbers.iloc[:, 0])
    )


@pytest.mark.parametrize("name", ["product_gibbs", "product_lm", "mixed", "mlp", "nam"])
def test_a_version_1_file_predicts_as_it_did(name, nanova):
    expected = pd.read_csv(FROZEN / f"{name}.csv")
    explain = ["--explain"] if "mean" in expected else []
    status, out, _ = nanova("predict", str(FROZEN / f"{name}.nanova"), str(FROZEN / "rows.csv"), *explain)
    assert status == 0
    assert_same(pd.read_csv(io.StringIO(out)), expected)


@pytest.mark.parametrize("name", ["product_gibbs", "product_lm", "mixed"])
def test_a_version_1_file_keeps_hookers_terms(name):
    terms = load(FROZEN / f"{name}.nanova").terms(pd.read_csv(FROZEN / "rows.csv"), dependent=True)
    expected = pd.read_csv(FROZEN / f"{name}_dependent.csv")
    assert_same(terms.assign(prediction=terms.sum(axis=1)), expected)


@pytest.mark.parametrize("name", ["product_gibbs", "product_lm", "mixed", "mlp", "nam"])
def test_a_version_1_file_is_the_same_after_being_saved_again(name):
    (old := load(FROZEN / f"{name}.nanova")).save("new.nanova")
    new, rows = load("new.nanova"), pd.read_csv(FROZEN / "rows.csv")
    np.testing.assert_array_equal(new.predict_interval(rows), old.predict_interval(rows))
    assert new.warnings_ == old.warnings_


@pytest.mark.parametrize("name", ["product_gibbs", "product_lm", "mixed"])
def test_a_version_1_file_draws_what_it_holds_and_says_what_it_lacks(name, nanova):
    fit, rows = load(FROZEN / f"{name}.nanova"), pd.read_csv(FROZEN / "rows.csv")
    effect = fit.effect("load")
    np.testing.assert_allclose(effect.effect, fit.terms(effect[["load"]]).load, atol=1e-9)
    assert effect.rows.isna().all()
    assert all(
        figure._repr_png_() for figure in (fit.plot_effects(), fit.plot_pairs(), fit.plot_row(rows[:1]))
    )
    with pytest.raises(ValueError, match="version 1, which lacks the held-out predictions"):
        fit.plot_fit()
    status, _, err = nanova("report", str(FROZEN / f"{name}.nanova"), "--out", "out")
    page = Path("out/report.html").read_text("utf-8")
    assert (status, "lacks the warnings of its fit" in err, fit.warnings_[0] in page) == (0, True, True)
    assert ("The inputs, ranked" in page, "Predicted against observed" in page) == (True, False)


def test_a_version_1_baseline_reports_its_error_and_has_no_figures_of_terms(nanova):
    assert nanova("report", str(FROZEN / "mlp.nanova"), "--out", "out")[0] == 0
    assert "explains 98.6%" in Path("out/report.html").read_text("utf-8").replace("\n", " ")
    fit = load(FROZEN / "mlp.nanova")
    assert not hasattr(fit, "feature_importances_")
    with pytest.raises(ValueError, match="only predicts"):
        fit.plot_effects()


@pytest.mark.parametrize("name", KINDS)
def test_a_version_2_file_predicts_and_ranks_as_it_did(name, nanova):
    expected = pd.read_csv(VERSION_2 / f"{name}.csv")
    explain = ["--explain"] * ("mean" in expected)
    status, out, _ = nanova(
        "predict", str(VERSION_2 / f"{name}.nanova"), str(VERSION_2 / "rows.csv"), *explain
    )
    assert status == 0
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(out)), expected, rtol=1e-8, atol=1e-9)
    if explain:
        indices, expected = (
            load(VERSION_2 / f"{name}.nanova").sensitivity(),
            pd.read_csv(VERSION_2 / f"{name}_inputs.csv"),
        )
        np.testing.assert_allclose(indices, expected[indices.columns], atol=1e-7)


@pytest.mark.usefixtures("blank_figures")
@pytest.mark.parametrize("name", KINDS)
def test_a_version_2_file_can_be_reported_and_checked(name, nanova):
    path = str(VERSION_2 / f"{name}.nanova")
    assert nanova("report", path, "--out", "out")[0] == 0
    status, out, _ = nanova("check", path, str(VERSION_2 / "rows.csv"))
    assert (status < 2, "8 new rows" in out) == (True, True)


def as_version_2(new):
    """A document of today, with each entry under the key that it had in version 2."""

    def flat(space, component, target):
        fit = space | component | target | target["assessment"]
        losses = zip(space["inputs"], fit["losses"], strict=True)
        return fit | {
            "inputs": [entry | {"loss": loss} for entry, loss in losses],
            "request": new["options"] | {"checksum": space["checksum"], "classes": target["classes"]},
            **{old: (new | fit)[key] for old, key in RENAMED.items()},
            **{key: new[key] for key in ("settings", "removed")},
        }

    if not (curve := new["curve"]):
        fits = list(map(flat, new["spaces"], new["components"], new["targets"]))
        return new | ({"kind": "several", "models": fits} if fits[1:] else {"kind": "one"} | fits[0])
    samples = [
        target
        | target["assessment"]
        | sample
        | {"loadings": loadings, "noise": target["residual_variance"], "omitted": sample["omitted_variance"]}
        for target, sample, loadings in zip(new["targets"], curve["samples"], new["loadings"], strict=True)
    ]
    return new | {
        "kind": "curve",
        "outline": flat(new["spaces"][0], new["components"][0], new["targets"][0] | curve),
        "components": [
            part | {"uncertainty": part["posterior"], "joint": part["input_mixture"]}
            for part in new["components"]
        ],
        "rules": curve["rules"],
        "samples": samples,
    }


@pytest.mark.parametrize("name", KINDS)
def test_a_version_2_file_loses_nothing_by_being_saved_again(name):
    def document(path):
        with ZipFile(path) as archive:

            def resolved(entry):
                return np.load(io.BytesIO(archive.read(entry["array"]))) if "array" in entry else entry

            return json.loads(archive.read("nanova.json"), parse_constant=str, object_hook=resolved)

    def assert_within(old, new):
        if isinstance(old, dict):
            if "floor" in old:
                assert new["calibration"]["lowest"] == old["floor"]
            if "reserved" in old:
                severities = [one["severity"] for one in new["diagnostics"]]
                assert bool("severe" in severities or new["removed"]) == old["reserved"]
                assert [one["message"] for one in new["diagnostics"]] == old["warnings"]
            for key in old.keys() - {"version", "written_by", "floor", "reserved", "warnings"}:
                assert_within(old[key], new[key])
        elif isinstance(old, list):
            for both in zip(old, new, strict=True):
                assert_within(*both)
        elif isinstance(old, np.ndarray):
            np.testing.assert_array_equal(new, old, strict=True)
        else:
            assert old == new

    load(VERSION_2 / f"{name}.nanova").save("again.nanova")
    old, new = document(VERSION_2 / f"{name}.nanova"), document("again.nanova")
    if "outline" in old:  # It held a calibration for the strongest component's score, which is no target.
        assert old["outline"].pop("transform") == {"shift": 0, "scale": 1}
        assert old["outline"].pop("calibration")["unmodelled"] == new["curve"]["unmodelled_variance"]
        assert old["outline"].pop("floor") is None
    assert_within(old, as_version_2(new))


def test_a_version_2_files_warnings_get_codes_and_severities():
    rare, other = storage.read(VERSION_2 / "classes.nanova").diagnostics
    assert (rare.code, rare.severity) == ("rare_class", "severe")
    assert rare.bears_on == ("error", "shares", "effects")
    assert (other.code, other.severity, other.bears_on) == ("legacy", "warning", ())
    assert [one.code for one in storage.read(VERSION_2 / "changed.nanova").diagnostics] == ["terms_removed"]


def test_every_kind_in_the_schema_has_a_frozen_file():
    def kinds_in(codec):
        if isinstance(codec, OneOf):
            return set(codec.kinds).union(*(kinds_in(record) for _, record in codec.kinds.values()))
        parts = (
            [part for _, part in codec.keys.values()]
            if isinstance(codec, Record)
            else [getattr(codec, "codec", None)]
        )
        return set().union(*map(kinds_in, filter(None, parts)))

    documents = "".join(ZipFile(VERSION_2 / f"{name}.nanova").read("nanova.json").decode() for name in KINDS)
    assert set(re.findall(r'"kind": "(\w+)"', documents)) == kinds_in(schema.MODEL) | {
        "one",
        "several",
        "curve",
    }


@pytest.mark.parametrize("name", ["product", "mixed", "mlflow_model"])
def test_a_released_pickle_or_mlflow_model_predicts_as_it_did(name):
    path = RELEASE / name
    model = (
        pyfunc.load_model(str(path))
        if path.is_dir()
        else pickle.loads(path.with_suffix(".pickle").read_bytes())
    )
    expected = pd.read_csv(RELEASE / "predictions.csv")[name]
    np.testing.assert_allclose(model.predict(pd.read_csv(RELEASE / "rows.csv")), expected, rtol=1e-10)


def test_a_reproduction_resumes_from_a_released_run():
    with Composer.open() as composer:
        (job,) = (job for job in plan_jobs(composer, ["accuracy"], SMALL) if "ishigami_b005 mlp" in job.name)
    shutil.copytree(RELEASE / "run", job.experiment.folder)
    outcome = job.read_result()
    assert (outcome.status, set(outcome.tables)) == ("ok", {"rmse", "missing", "runs"})


@pytest.mark.usefixtures("blank_figures")
def test_a_released_run_is_replaced_and_the_users_files_beside_it_stay(nanova):
    for folder in ("run", "elsewhere", *(f"run/seeds/{name}" for name in ("0", "0-keep", "5"))):
        shutil.copytree(RELEASE / "run", folder)
    errors = pd.read_csv("run/rmse.csv")
    pd.concat([errors, errors.assign(seed=1)]).to_csv("run/rmse.csv", index=False, lineterminator="\n")
    Path("run/seeds/1").symlink_to(Path("elsewhere").resolve())
    mine = {
        "groups.csv": b"group,members\n",
        "figures/pairs.png": b"mine",
        "seeds/0/figures/predictions.png": b"mine",
    }
    for name, content in mine.items():
        Path("run", name).write_bytes(content)
    for folder in ("run", "alone"):
        assert nanova("train", *TINY, "decompose=false", f"output_dir={folder}")[0] == 0
    for kept in ("elsewhere", "run/seeds/0-keep", "run/seeds/5"):
        assert contents(kept) == contents(RELEASE / "run")
    left = {
        name for name in contents("run") if not name.startswith(("seeds/0-keep/", "seeds/1/", "seeds/5/"))
    }
    assert left == contents("alone").keys() | mine.keys()
    assert mine.items() <= contents("run").items()


def unpickled(name):
    return pickle.loads((RELEASE_2 / f"{name}.pickle").read_bytes())


def test_what_release_2_stored_predicts_as_it_did():
    rows, expected = (pd.read_csv(RELEASE_2 / f"{name}.csv") for name in ("rows", "predictions"))
    np.testing.assert_allclose(unpickled("regressor").predict(rows), expected.regressor, rtol=1e-10)
    np.testing.assert_allclose(
        unpickled("classifier").predict_proba(rows)[:, 1], expected.classifier, rtol=1e-10
    )
    for model in (load(RELEASE_2 / "run"), pyfunc.load_model(str(RELEASE_2 / "mlflow_model"))):
        np.testing.assert_allclose(model.predict(rows), expected.run, rtol=1e-10)


def test_an_interval_of_release_2_ends_at_its_floor_unless_the_prediction_is_lower():
    fit, rows = unpickled("regressor"), pd.read_csv(RELEASE_2 / "rows.csv")
    predicted, (low, _) = fit.predict(rows), fit.predict_interval(rows)
    assert (predicted < 0).any()
    assert (low <= predicted).all()
    assert low[predicted >= 0].min() == 0


def test_a_model_of_release_2_is_fitted_again_with_its_distributions_and_without_its_rows():
    unpickled("regressor").save("model.nanova")
    parameters = clone(load("model.nanova")).get_params()
    np.testing.assert_allclose(parameters["distributions"]["a"].ppf([0.1, 0.9]), [0.24, 0.56])
    assert "keep_rows" not in parameters["options"]["model"]


def test_a_model_of_release_2_passes_nothing_that_it_has_not_measured():
    shares = unpickled("regressor").check([{"input": "a", "total": {"max": 1}}]).iloc[0]
    assert shares.verdict == "undecided"
    assert "The runs failed in a region" in shares.detail
    assert load(RELEASE_2 / "run").check([{"missing": ["a"], "rmse": {"max": 99}}]).verdict[0] == "undecided"
    x = pd.DataFrame(np.random.default_rng(1).normal(size=(2000, 2)), columns=["a", "b"])
    weighted = unpickled("classifier").check(None, x, 1.5 * x.a + x.b > 3).set_index("check")
    assert weighted.verdict["bias"] == "undecided"


@pytest.mark.usefixtures("blank_figures")
def test_a_run_of_release_2_is_replaced_as_a_fit_of_today_is(nanova):
    shutil.copytree(RELEASE_2 / "run", "run")
    assert nanova("train", *TINY, "output_dir=run")[0] == 2
    fit = ("fit", str(RELEASE_2 / "table.csv"), "--target", "y", "optimizer=kernel", "--no-tracking")
    assert nanova(*fit, "--out", "run", "--force")[0] == 0
    assert Path("run/model.nanova").read_bytes() != (RELEASE_2 / "run/model.nanova").read_bytes()
