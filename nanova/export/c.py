"""`nanova export --format c`: a product model as one C99 file. It may have several networks."""

import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np

from nanova.anova.naming import term_name
from nanova.base.errors import InputError
from nanova.data.links import LOGIT
from nanova.export.network import Program, listing, template
from nanova.io.output_file import OutputFile
from nanova.model.inputs import Input
from nanova.model.model import Model
from nanova.model.target import Target
from nanova.product.network import ProductNetwork
from nanova.storage import archive


def export_c(path: Path, out: Path, prefix: str, target: str | None = None, *, force: bool = False) -> None:
    if not re.fullmatch(r"[a-zA-Z][a-zA-Z0-9_]*", prefix):
        raise InputError(f"--prefix {prefix!r} must be a C name: a letter, then letters, digits or _.")
    model = archive.read(path := archive.locate(path))
    if not isinstance(model.components[0].network, ProductNetwork):
        raise InputError(
            f"{path} holds model={model.settings['model']['name']}, and only model=product can be "
            "exported. Clone it into one, in Python: nanova.decompose(nanova.load(MODEL), X).save(FILE)."
        )
    output = OutputFile(out, "output of nanova export", keeps_checksum=True, force=force)
    output.check(reads={"the model": path})
    output.write(_source(model.select(target) if target else model, prefix).encode())


def _source(model: Model, prefix: str) -> str:
    outputs = list(map(_output, model.targets))
    parts = [
        Program(component, None if model.curve else model.targets[c], f"_of_{c}" if outputs[1:] else "")
        for c, component in enumerate(model.components)
    ]
    return template("model.c").render(
        prefix=prefix,
        version=version("nanova"),
        target=f"{len(outputs)} targets" if outputs[1:] else outputs[0],
        outputs=outputs if outputs[1:] else [],
        inputs=list(map(_described, zip(*(space.inputs for space in model.spaces), strict=True))),
        parts=parts,
        loadings=listing(np.c_[model.intercepts, model.weights.T]) if model.curve else None,
        blanks=any(part.blanks for part in parts),
        linked=any(part.linked for part in parts),
        removed=[_quoted(term_name(subset, model.names)) for subset in model.removed],
        holds_rows=any(component.holds_rows for component in model.components),
        stack_kb=max(part.stack_kb for part in parts),
    )


def _output(target: Target) -> str:
    name = _quoted(target.column.label)
    if target.link == LOGIT:
        return f"the probability that {name} is {_quoted(target.column.levels[1])}"
    return name


def _described(entries: Sequence[Input]) -> dict[str, object]:
    """One input, from what each network knows of it."""
    levels = max((entry.column.levels for entry in entries), key=len)
    low, high = min(entry.low for entry in entries), max(entry.high for entry in entries)
    codes = [f"{code} = {_quoted(level)}" for code, level in enumerate(levels)]
    meaning = ["a category", *codes] if levels else [f"{low:g} to {high:g}"]
    if blank := next(filter(None, (entry.blank for entry in entries)), None):
        meaning.append(
            "NaN is a blank, as in training" + " where it does not apply" * (not blank.informative)
        )
    return {"label": _quoted(entries[0].column.label), "meaning": meaning}


def _quoted(text: str) -> str:
    """The text for a comment, which it cannot end. Nor can it start one, break a line or form a trigraph."""
    printable = "".join(
        sign if sign.isprintable() else sign.encode("unicode_escape").decode() for sign in text
    )
    return '"' + re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", printable) + '"'
