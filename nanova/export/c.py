"""Export a product model as one C99 file, for `nanova export --format c`.

The C is in the templates beside this module. `model.c` has the public functions. For each of the model's
networks, `network.c` evaluates the packed form, `link.c` averages the inverse link over missing inputs, and
`tables.c` lists the fitted numbers.
"""

import math
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from nanova.anova.naming import term_name
from nanova.base.errors import InputError
from nanova.data.column import Column
from nanova.data.links import IDENTITY, LOGIT, MAX_LOG, MAX_LOG_ODDS
from nanova.io.output_file import OutputFile
from nanova.model.component import Component
from nanova.model.inputs import Input
from nanova.model.model import Model
from nanova.model.target import Target
from nanova.product.conditional import ConditionalMeans
from nanova.product.input_mixture import WEIGHT_CUTOFF, GroupMixture, InputMixture
from nanova.product.network import ProductNetwork
from nanova.storage import archive

_BLOCK = 8  # network.c multiplies this many units at a time.
_NUMBERS_PER_LINE = 4


def export_c(
    path: Path,
    out: Path,
    prefix: str,
    target: str | None = None,
    trusted: Sequence[str] = (),
    *,
    force: bool = False,
) -> None:
    """Write a saved model as C source.

    Parameters
    ----------
    path
        The model's file, or the run folder that holds it.
    out
        The C file to write.
    prefix
        The public function is called `<prefix>_predict`.
    target
        The only target to export. By default all are.
    trusted
        The names that the file may import.
    force
        Whether to replace a file at `out` that is not an unchanged earlier export.

    Raises
    ------
    InputError
        If the prefix is not a C name, or the model is not a product model.
    """
    if not re.fullmatch(r"[a-zA-Z][a-zA-Z0-9_]*", prefix):
        raise InputError(f"--prefix {prefix!r} must be a C name: a letter, then letters, digits or _.")
    path = archive.locate(path)
    model = archive.read(path, trusted)
    if not isinstance(model.components[0].network, ProductNetwork):
        raise InputError(
            f"{path} holds model={model.settings['model']['name']}, and only model=product can be "
            "exported. Clone it into one, in Python: nanova.decompose(nanova.load(MODEL), X).save(FILE)."
        )
    output = OutputFile(out, "output of nanova export", keeps_checksum=True, force=force)
    output.check(reads={"the model": path})
    output.write(_render_model(model.select(target) if target else model, prefix).encode())


def _render_model(model: Model, prefix: str) -> str:
    networks = []
    for c, component in enumerate(model.components):
        suffix = f"_of_{c}" if len(model.targets) > 1 else ""
        networks.append(_render_network(component, None if model.curve else model.targets[c], suffix))
    by_input = list(zip(*(space.inputs for space in model.spaces), strict=True))
    return _render(
        "model.c",
        prefix=prefix,
        version=version("nanova"),
        targets=[_describe_target(target) for target in model.targets],
        inputs=[_describe_input(entries) for entries in by_input],
        networks=networks,
        loadings=np.c_[model.intercepts, model.weights.T] if model.curve else None,
        has_blanks=any(entry.blank for entries in by_input for entry in entries),
        removed=[_quote(term_name(subset, model.names)) for subset in model.removed],
        holds_rows=any(component.holds_rows for component in model.components),
    )


def _render_network(component: Component, target: Target | None, suffix: str) -> dict[str, Any]:
    """Return one network's `code`, and what `model.c` must know of it.

    Without a target, the code returns the network's own value. The suffix keeps its names apart from those of
    the other networks in the file.
    """
    network = component.network
    assert isinstance(network, ProductNetwork)
    packed = network.packed
    link = target.link.name if target and target.link != IDENTITY else None
    mixtures = component.input_mixture.mixtures if component.input_mixture else ()
    n_components = max((len(mixture.log_weights) for mixture in mixtures), default=0)
    n_padded = _BLOCK * max(1, math.ceil(packed.n_units / _BLOCK))
    n_numbers = n_padded * (2 if network.is_complex else 1)
    code = _render(
        "network.c",
        packed=packed,
        axes=network.axes,
        entries=component.space.inputs,
        missing_codes=[_numeric_missing_codes(column) for column in component.space.columns],
        target=target,
        link=link,
        mixtures=mixtures,
        dependent=component.input_mixture.inputs if component.input_mixture else (),
        prior_means=[_prior_means(mixture, network) for mixture in mixtures],
        n_components=n_components,
        n_padded=n_padded,
        n_numbers=n_numbers,
        is_complex=network.is_complex,
    )
    # The doubles on the stack: factors, a term, products, the components' weights, and the row.
    n_copies = (5 if link else 3) if mixtures else (2 if link else 1)
    n_doubles = (3 + n_copies * packed.n_orders) * n_numbers + (4 if link else 1) * n_components
    stack_kb = 1 + 8 * (n_doubles + 3 * network.n_inputs) // 1000
    return {"code": _add_suffix(code, suffix), "suffix": suffix, "link": link, "stack_kb": stack_kb}


def _prior_means(mixture: GroupMixture, network: ProductNetwork) -> tuple[float, np.ndarray]:
    """Return the means of a group's additive parts, and of its factors' product, if all of it is missing."""
    weights = mixture.weights(np.full((1, network.n_inputs), np.nan))
    expected = ConditionalMeans(network, InputMixture((mixture,))).expectation(mixture.coordinates, weights)
    return expected.weights[0] @ expected.additive, (expected.weights[0] @ expected.factors).astype(
        network.weights.constant.dtype
    )


def _numeric_missing_codes(column: Column) -> list[float]:
    """Return the numbers, such as −999, that stand for a missing value of a numeric input."""
    codes = pd.to_numeric(pd.Series(() if column.levels else column.codes), errors="coerce").astype(float)
    return codes[np.isfinite(codes)].tolist()


def _describe_target(target: Target) -> str:
    name = _quote(target.column.label)
    if target.link == LOGIT:
        return f"the probability that {name} is {_quote(target.column.levels[1])}"
    return name


def _describe_input(entries: Sequence[Input]) -> list[str]:
    """Return the lines of comment on one input, from what each network knows of it."""
    label = _quote(entries[0].column.label)
    levels = max((entry.column.levels for entry in entries), key=len)
    if levels:
        lines = [f"{label}: a category", *(f"{code} = {_quote(level)}" for code, level in enumerate(levels))]
    else:
        lines = [f"{label}: {min(e.low for e in entries):g} to {max(e.high for e in entries):g}"]
    blanks = [entry.blank for entry in entries if entry.blank]
    if blanks:
        where = "" if blanks[0].informative else " where it does not apply"
        lines.append(f"NaN is a blank, as in training{where}")
    return lines


def _quote(text: str) -> str:
    """Quote text for a C comment, so that it cannot end or start one, break a line or form a trigraph."""
    printable = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    return '"' + re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", printable) + '"'


def _add_suffix(code: str, suffix: str) -> str:
    """Append the suffix to every name that the code declares at its top level, since C has no namespaces."""
    if not suffix:
        return code
    declared = re.findall(r"(?m)^(?:static|typedef double|\}) [\w *]*?(\w+)[\[(;]", code)
    enum_constants = re.findall(r"(?m)^    ([A-Z]+) = ", code)
    comment_or_name = rf"(?s)/\*.*?\*/|\b({'|'.join({*declared, *enum_constants})})\b"
    return re.sub(comment_or_name, lambda match: match[0] + suffix if match[1] else match[0], code)


def _real_rows(values: np.ndarray, length: int) -> np.ndarray:
    """Pad rows with zeros to this length. A complex one lists its real parts, and then its imaginary ones."""
    values = np.pad(values, ((0, 0), (0, length)))[:, :length]
    return np.hstack([values.real, values.imag]) if np.iscomplexobj(values) else values


def _in_blocks(factors: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Return the `factors` and `spans` of an input in `network.c`.

    In a mean of trainers many weights are zero, so a block of units keeps only the span of features it uses.
    """
    numbers, spans = [factors[0]], []
    for block in np.hsplit(factors[1:], factors.shape[1] // _BLOCK):
        used = np.flatnonzero(block.any(axis=1))
        first, end = (int(used[0]), int(used[-1]) + 1) if used.size else (0, 0)
        numbers.append(block[first:end].ravel())
        spans += [first, end]
    return np.concatenate(numbers), spans


def _format_numbers(values: np.ndarray) -> str:
    """List an array's numbers for a C initialiser, in the shortest digits that read back as the same."""
    numbers = [f"{value!r}," for value in values.astype(float).ravel().tolist()]
    starts = range(0, len(numbers), _NUMBERS_PER_LINE)
    return "\n".join("    " + " ".join(numbers[start : start + _NUMBERS_PER_LINE]) for start in starts)


def _render(name: str, **context: Any) -> str:
    loader = jinja2.PackageLoader(__name__, "")
    environment = jinja2.Environment(
        loader=loader, trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {
        "numbers": _format_numbers,
        "real_rows": _real_rows,
        "in_blocks": _in_blocks,
        "column_stack": np.column_stack,
    }
    environment.tests["finite"] = math.isfinite
    constants = {"max_log": MAX_LOG, "max_log_odds": MAX_LOG_ODDS, "weight_cutoff": WEIGHT_CUTOFF}
    return environment.get_template(name).render(context, block_size=_BLOCK, **constants)
