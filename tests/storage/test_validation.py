"""A damaged model file is refused with its cause, or else works."""

import copy
import io
import json
import random
import zipfile
from collections import defaultdict
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from nanova import load

FROZEN = Path(__file__).parents[1] / "frozen" / "version2"


def paths_in(entry, keys=()):
    """The path to every entry of a document. A reference to an array is one entry."""
    if isinstance(entry, list) or (isinstance(entry, dict) and "array" not in entry):
        for key in entry if isinstance(entry, dict) else range(len(entry)):
            yield (*keys, key)
            yield from paths_in(entry[key], (*keys, key))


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


@pytest.mark.parametrize("name", ["kernel", "classes", "curve"])
def test_an_edited_file_is_refused_or_predicts_numbers(name, nanova):
    load(FROZEN / f"{name}.nanova").save("whole.nanova")
    with ZipFile("whole.nanova") as archive:
        whole = json.loads(archive.read("nanova.json"))
        arrays = {file: archive.read(file) for file in archive.namelist()[1:]}
    by_key = defaultdict(list)
    rng = random.Random(0)
    statuses = []
    for keys in paths_in(whole):
        by_key[tuple(key for key in keys if isinstance(key, str))].append(keys)
    for paths in rng.sample(list(by_key.values()), 80):
        *path, last = rng.choice(paths)
        entry = (document := copy.deepcopy(whole))
        for key in path:
            entry = entry[key]
        entry[last] = rng.choice(damages(entry[last], arrays))
        with ZipFile("edited.nanova", "w") as archive:
            for file, content in {"nanova.json": json.dumps(document), **arrays}.items():
                archive.writestr(file, content)
        status, out, _ = nanova("predict", "edited.nanova", str(FROZEN / "rows.csv"))
        statuses.append(status)
        if not status:
            assert np.isfinite(pd.read_csv(io.StringIO(out)).filter(like="prediction")).all(axis=None), path
    assert set(statuses) == {0, 2}


def test_a_truncated_foreign_or_newer_file_is_refused_by_name():
    load(FROZEN / "kernel.nanova").save("model.nanova")
    content = Path("model.nanova").read_bytes()
    Path("cut").write_bytes(content[:-100])
    middle = len(content) // 2
    Path("flipped").write_bytes(content[:middle] + b"?" * 64 + content[middle + 64 :])
    np.savez("foreign.npz", x=np.ones(3))
    with zipfile.ZipFile("newer", "w") as archive:
        archive.writestr("nanova.json", json.dumps({"format": "nanova", "version": 4}))
    with Path("vast").open("wb") as file:
        file.write(content)
        file.truncate(3 * 10**9)  # It takes no room on the disk.
    with pytest.raises(ValueError, match=r"vast has 3\.0 GB"):
        load("vast")
    causes = {"cut": "truncated", "flipped": "damaged", "foreign.npz": "not a nanova", "newer": "version 4"}
    for name, cause in causes.items():
        with pytest.raises(ValueError, match=f"{name} is .*{cause}"):
            load(name)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (
            lambda document: document["components"][0]["network"]["weights"].pop("offset"),
            "components: network: weights: offset: it is absent",
        ),
        (
            lambda document: document["spaces"][0]["inputs"][0].update(low="1"),
            "spaces: inputs: low: str in place of float",
        ),
        (
            lambda document: document["spaces"][0]["inputs"].pop(),
            "it names [0-9]+ inputs, and its network has",
        ),
        (lambda document: document["components"][0]["network"]["weights"]["additive"].pop(), ""),
        (
            lambda document: document["components"][0]["network"].update(kind="forest"),
            "components: network: 'forest' is no known kind",
        ),
    ],
)
def test_a_document_that_breaks_the_schema_is_refused_with_the_key(damage, cause):
    load(FROZEN / "kernel.nanova").save("model.nanova")
    with zipfile.ZipFile("model.nanova") as whole, zipfile.ZipFile("broken", "w") as broken:
        damage(document := json.loads(whole.read("nanova.json")))
        for name in whole.namelist():
            broken.writestr(name, json.dumps(document) if name == "nanova.json" else whole.read(name))
    with pytest.raises(ValueError, match=f"damaged .{cause}"):
        load("broken")
