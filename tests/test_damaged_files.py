"""A model file with one entry changed is refused, or else works."""

import copy
import io
import json
import random
from collections import defaultdict
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from nanova import load

FROZEN = Path(__file__).parent / "frozen" / "version2"


def places_in(entry, place=()):
    """The path to every entry of a document. A reference to an array is one entry."""
    if isinstance(entry, list) or (isinstance(entry, dict) and "array" not in entry):
        for key in entry if isinstance(entry, dict) else range(len(entry)):
            yield (*place, key)
            yield from places_in(entry[key], (*place, key))


def damages(value, arrays):
    match value:
        case {"array": _}:
            return [{"array": name} for name in arrays]
        case bool():
            return [not value]
        case int():
            return [0, -1, value + 1, 99]
        case float():
            return [float("nan"), float("inf"), 0.0, -value]
        case list():
            return [[], value[:-1], value + value[:1]]
    return [None, "", {}]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["kernel", "classes", "curve"])
def test_an_edited_file_is_refused_or_predicts_numbers(name, nanova):
    load(FROZEN / f"{name}.nanova").save("whole.nanova")
    with ZipFile("whole.nanova") as archive:
        whole = json.loads(archive.read("nanova.json"))
        arrays = {member: archive.read(member) for member in archive.namelist()[1:]}
    by_key, rng, statuses = defaultdict(list), random.Random(0), []
    for place in places_in(whole):
        by_key[tuple(key for key in place if isinstance(key, str))].append(place)
    for places in rng.sample(list(by_key.values()), 80):
        (*path, last), entry = rng.choice(places), (document := copy.deepcopy(whole))
        for key in path:
            entry = entry[key]
        entry[last] = rng.choice(damages(entry[last], arrays))
        with ZipFile("edited.nanova", "w") as archive:
            for member, content in {"nanova.json": json.dumps(document), **arrays}.items():
                archive.writestr(member, content)
        status, out, _ = nanova("predict", "edited.nanova", str(FROZEN / "rows.csv"))
        statuses.append(status)
        if not status:
            assert np.isfinite(pd.read_csv(io.StringIO(out)).filter(like="prediction")).all(axis=None), path
    assert set(statuses) == {0, 2}
