"""Model files of earlier versions. Every release must open these as they are: never write them anew."""

import io
import json
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from nanova import load
from nanova.storage import archive as storage
from nanova.storage.migrations import RENAMED_IN_VERSION_3

FROZEN = Path(__file__).parents[1] / "frozen" / "version1"
VERSION_2 = FROZEN.with_name("version2")
KINDS = sorted(path.stem for path in VERSION_2.glob("*.nanova"))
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


@pytest.mark.filterwarnings("ignore:Unseen category", "ignore:Outside the training range")
@pytest.mark.parametrize("name", ["product_gibbs", "product_lm", "mixed"])
def test_a_version_1_file_keeps_hookers_terms(name):
    terms = load(FROZEN / f"{name}.nanova").terms(pd.read_csv(FROZEN / "rows.csv"), dependent=True)
    expected = pd.read_csv(FROZEN / f"{name}_dependent.csv")
    assert_same(terms.assign(prediction=terms.sum(axis=1)), expected)


@pytest.mark.filterwarnings("ignore:Unseen category", "ignore:Outside the training range")
@pytest.mark.parametrize("name", ["product_gibbs", "product_lm", "mixed", "mlp", "nam"])
def test_a_version_1_file_is_the_same_after_being_saved_again(name):
    (old := load(FROZEN / f"{name}.nanova")).save("new.nanova")
    new = load("new.nanova")
    rows = pd.read_csv(FROZEN / "rows.csv")
    np.testing.assert_array_equal(new.predict_interval(rows), old.predict_interval(rows))
    assert new.warnings_ == old.warnings_


@pytest.mark.filterwarnings("ignore:There is no column")
@pytest.mark.parametrize("name", ["product_gibbs", "product_lm", "mixed"])
def test_a_version_1_file_draws_what_it_holds_and_says_what_it_lacks(name, nanova):
    fit = load(FROZEN / f"{name}.nanova")
    rows = pd.read_csv(FROZEN / "rows.csv")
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
    assert status == 0
    assert "lacks the warnings of its fit" in err
    assert fit.warnings_[0] in page
    assert "The inputs, ranked" in page
    assert "Predicted against observed" not in page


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
        indices = load(VERSION_2 / f"{name}.nanova").sensitivity()
        expected = pd.read_csv(VERSION_2 / f"{name}_inputs.csv")
        np.testing.assert_allclose(indices, expected[indices.columns], atol=1e-7)


@pytest.mark.usefixtures("blank_figures")
@pytest.mark.parametrize("name", KINDS)
def test_a_version_2_file_can_be_reported_and_checked(name, nanova):
    path = str(VERSION_2 / f"{name}.nanova")
    assert nanova("report", path, "--out", "out")[0] == 0
    status, out, _ = nanova("check", path, str(VERSION_2 / "rows.csv"))
    assert "8 new rows" in out
    assert status == 0, out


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
        target | target["assessment"] | sample | {"loadings": loadings}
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

    def assert_within(old, new, parent=""):
        if isinstance(old, dict):
            if "floor" in old:
                assert new["calibration"]["lower_limit"] == old["floor"]
            if "reserved" in old:
                severities = [diagnostic["severity"] for diagnostic in new["diagnostics"]]
                assert bool("severe" in severities or new["removed"]) == old["reserved"]
                assert [diagnostic["message"] for diagnostic in new["diagnostics"]] == old["warnings"]
            for key in old.keys() - {"version", "written_by", "floor", "reserved", "warnings"}:
                assert_within(old[key], new[RENAMED_IN_VERSION_3.get(parent, {}).get(key, key)], key)
        elif isinstance(old, list):
            for both in zip(old, new, strict=True):
                assert_within(*both, parent)
        elif isinstance(old, np.ndarray):
            np.testing.assert_array_equal(new, old, strict=True)
        else:
            assert old == new

    load(VERSION_2 / f"{name}.nanova").save("again.nanova")
    old = document(VERSION_2 / f"{name}.nanova")
    new = document("again.nanova")
    if "outline" in old:  # It held a calibration for the strongest component's score, which is no target.
        assert old["outline"].pop("transform") == {"shift": 0, "scale": 1}
        assert old["outline"].pop("calibration")["unmodelled"] == new["curve"]["unmodelled_variance"]
        assert old["outline"].pop("floor") is None
    assert_within(old, as_version_2(new))


def test_a_version_2_files_warnings_get_codes_and_severities():
    rare, other = storage.read(VERSION_2 / "classes.nanova").diagnostics
    assert rare.code == "rare_class"
    assert rare.severity == "severe"
    assert rare.bears_on == ("error", "shares", "effects")
    assert other.code == "legacy"
    assert other.severity == "warning"
    assert other.bears_on == ()
    assert [diagnostic.code for diagnostic in storage.read(VERSION_2 / "changed.nanova").diagnostics] == [
        "terms_removed"
    ]
