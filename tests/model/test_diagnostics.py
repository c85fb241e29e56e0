"""Warnings are records that survive saving, and nothing depends on their wording."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from nanova import NeuralANOVA
from nanova.questions.conditions import under
from nanova.questions.extrapolation import check_planning, severe_warnings
from nanova.questions.removal import without
from nanova.storage import archive


@pytest.fixture(scope="module")
def model():
    """It has few rows, and an input that all but copies the target."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.uniform(size=(45, 2)), columns=["a", "b"])
    y = (3 * x.a + 0.05 * x.b).rename("y")
    with pytest.warns(UserWarning, match="45 rows are few|looks like a copy of the target"):
        return NeuralANOVA(options={"optimizer": "kernel"}).fit(x, y)._model


def saved(model):
    return archive.from_bytes(archive.to_bytes(model), "model")


def codes(diagnostics):
    return [diagnostic.code for diagnostic in diagnostics]


def test_codes_and_severities_survive_saving(model):
    stated = under(model, {"a": (2, 3)})
    assert saved(stated).diagnostics == stated.diagnostics
    assert [
        (diagnostic.code, diagnostic.severity, diagnostic.bears_on)
        for diagnostic in saved(stated).diagnostics
    ] == [
        ("few_rows", "warning", ()),
        ("copy_of_target", "severe", ("error", "shares", "effects")),
        ("beyond_training_range", "severe", ("error", "shares", "effects")),
    ]


def test_outdated_warnings_are_replaced_whatever_their_wording(model):
    old = without(under(model, {"a": (2, 3)}), ["a:b"])
    old = old.with_assessment(
        diagnostics=tuple(replace(diagnostic, message="") for diagnostic in old.diagnostics)
    )
    old = replace(old, components=(replace(old.component, space=replace(old.space, measure="")),))
    new = without(under(saved(old), {"a": (0.1, 0.9)}), ["b"])
    assert codes(new.diagnostics).count("terms_removed") == 1
    assert "beyond_training_range" not in codes(new.diagnostics)
    assert codes(severe_warnings(new)) == ["copy_of_target"]
    assert codes(check_planning(new)) == ["distorted_distribution"]


def test_a_file_with_an_unknown_severity_is_refused(model):
    odd = model.with_assessment(diagnostics=(replace(model.diagnostics[0], severity="grave"),))
    with pytest.raises(ValueError, match="severity: it is none of"):
        saved(odd)
