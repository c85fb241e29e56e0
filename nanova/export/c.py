"""`nanova export --format c`: a product model as one C99 file. model.c has the code, and this the numbers."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd

from nanova.base.errors import InputError
from nanova.data.blanks import Blank
from nanova.data.encoding import Range
from nanova.data.regions import Cut
from nanova.io.files import write_bytes
from nanova.model import storage
from nanova.model.fitted import FittedModel
from nanova.model.inputs import Input
from nanova.product.bases import Polyline
from nanova.product.joint import LEAST_WEIGHT, Coordinate, Mixture
from nanova.product.network import ProductNetwork

_BLOCK = 8  # model.c multiplies this many units at a time.


def export(path: Path, out: Path, prefix: str) -> None:
    if not re.fullmatch(r"[a-zA-Z][a-zA-Z0-9_]*", prefix):
        raise InputError(f"--prefix {prefix!r} must be a C name: a letter, then letters, digits or _.")
    model = storage.read(path := storage.located(path))
    if not isinstance(model.network, ProductNetwork):
        raise InputError(
            f"{path} holds model={model.settings['model']['name']}, and only model=product can be "
            "exported. Clone it into one, in Python: nanova.decompose(nanova.load(MODEL), X).save(FILE)."
        )
    if out.exists() and out.samefile(path):
        raise InputError(f"--out {out} would overwrite the model. Name another file.")
    try:
        write_bytes(out, _Program(model, model.network).render(prefix).encode())
    except OSError as error:
        raise InputError(f"Cannot write to --out {out}: {error.strerror}.") from error


class _Program:
    def __init__(self, model: FittedModel, network: ProductNetwork) -> None:
        self.model, self.network, self.arrays = model, network, dict[str, str]()
        self.n_units = network.n_members * network.rank
        self.padded = max(_BLOCK, -(-self.n_units // _BLOCK) * _BLOCK)

    def render(self, prefix: str) -> str:
        model, network = self.model, self.network
        mixtures = model.joint.mixtures if model.joint else ()
        orders = network.fit_order + 1 if network.fit_order < len(network.interacting) else 1
        components = max((len(mixture.log_weights) for mixture in mixtures), default=0)
        sizes = {
            "INPUTS": (network.n_inputs, "The length of x."),
            "CURVES": (max(table.shape[1] for table in network.tables), "The most that one input has."),
            "MEMBERS": (network.n_members, "The fits whose mean is the model."),
            "UNITS": (self.padded, "Their products, padded to whole blocks."),
            "BLOCK": (_BLOCK, "The units whose sums stay in registers."),
            "ORDERS": (orders, "See Products."),
        }
        if mixtures:
            sizes["MIXTURES"] = len(mixtures), "One for each group of dependent inputs."
            sizes["COMPONENTS"] = components, "The most that one mixture has."
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__name__, ""), trim_blocks=True, keep_trailing_newline=True
        )
        return environment.get_template("model.c").render(
            prefix=prefix,
            version=version("nanova"),
            target=_quoted(model.target.label),
            low=float(model.transform.shift),
            width=float(model.transform.scale),
            offset=float(network.weights.offset.mean()),
            holds_rows=model.holds_rows,
            sizes=sizes,
            n_units=self.n_units,
            stack_kb=1
            + 8 * ((3 if mixtures else 1) * orders * self.padded + components + 2 * network.n_inputs) // 1000,
            least_weight=LEAST_WEIGHT,
            inputs=list(map(self._input, range(network.n_inputs))),
            mixtures=[self._mixture(n, mixture) for n, mixture in enumerate(mixtures)],
            cleaning=[line for k, entry in enumerate(model.inputs) for line in _cleaning(k, entry)],
            blanks=[_blank(k, entry.blank) for k, entry in enumerate(model.inputs) if entry.blank],
            arrays=self.arrays,
        )

    def _input(self, k: int) -> dict[str, object]:
        entry, network, joint = self.model.inputs[k], self.network, self.model.joint
        basis, levels = network.axes[k].basis, entry.column.levels
        assert isinstance(entry.scale, Range)
        fields: dict[str, object] = {
            "low": entry.scale.low,
            "width": entry.scale.width,
            "levels": len(levels),
            "size": basis.size,
            **dict.fromkeys(("knots", "from", "to", "warp", "features", "curves", "factors"), 0),
        }
        if isinstance(basis, Polyline):
            fields["knots"] = self._array(f"knots_{k}", basis.knots)
        else:
            fields |= {"from": basis.low, "to": basis.high, "warp": basis.warp}
        fields["features"] = network.tables[k].shape[1] - 1
        fields["curves"] = self._array(f"curves_{k}", network.tables[k])
        if k in network.interacting:
            n = network.interacting.index(k)
            factors = np.concatenate([network.weights.constant[n, None], network.weights.varying[n]])
            fields["factors"] = self._units(f"factors_{k}", factors.reshape(len(factors), -1))
        if joint:
            fields["dependent"] = int(k in joint.places)
        codes = [f"{code} = {_quoted(level)}" for code, level in enumerate(levels)]
        meaning = ["a category", *codes] if levels else [f"{entry.low:g} to {entry.high:g}"]
        if entry.blank:
            meaning.append(
                "NaN is a blank, as in training" + " where it does not apply" * (not entry.blank.telling)
            )
        return {"label": _quoted(entry.column.label), "meaning": meaning, "fields": _initialiser(fields)}

    def _mixture(self, n: int, mixture: Mixture) -> dict[str, object]:
        nothing, everything = np.full((1, self.network.n_inputs), np.nan), set(range(self.network.n_inputs))
        weights, factors, curves, _ = mixture.expectation(
            self.network, nothing, mixture.logits(nothing), everything
        )
        fields = {
            "components": len(mixture.log_weights),
            "log_weights": self._array(f"log_weights_{n}", mixture.log_weights),
            "size": len(mixture.coordinates),
            "coordinates": f"coordinates_{n}",
            "fine": mixture.n_fine,
            "few": mixture.few_missing,
            "sum": weights[0] @ curves,
            "products": self._units(f"products_{n}", weights[0] @ factors),
        }
        return {
            "fields": _initialiser(fields),
            "coordinates": list(map(self._coordinate, mixture.coordinates)),
        }

    def _coordinate(self, coordinate: Coordinate) -> str:
        k = coordinate.place
        fields: dict[str, object] = {"input": k, "size": len(coordinate.knots), "knots": 0, "positions": 0}
        if len(coordinate.knots):
            fields["knots"] = self._array(f"quantiles_{k}", coordinate.knots)
            fields["positions"] = self._array(f"positions_{k}", coordinate.positions)
        fields["density"] = self._array(f"density_{k}", coordinate.density)
        fields["curves"] = self._array(f"means_{k}", np.c_[coordinate.curve, coordinate.features])
        return _initialiser(fields)

    def _units(self, name: str, values: np.ndarray) -> str:
        return self._array(name, np.pad(values, ((0, 0), (0, self.padded - self.n_units))))

    def _array(self, name: str, values: np.ndarray) -> str:
        """Python prints the shortest digits that read back as the same double."""
        numbers = list(map(repr, values.astype(float).ravel().tolist()))
        self.arrays[name] = "\n".join(
            f"    {', '.join(numbers[n : n + 4])}," for n in range(0, len(numbers), 4)
        )
        return name


def _cleaning(k: int, entry: Input) -> Iterator[str]:
    """Statements that empty a code for a missing value, and keep a real value away from the blank's."""
    codes = pd.to_numeric(pd.Series(() if entry.column.levels else entry.column.codes), errors="coerce")
    for code in codes[np.isfinite(codes.to_numpy(float))]:
        yield f"if (x[{k}] == {float(code)!r}) x[{k}] = NAN;"
    for sign, limit in zip("<>", entry.limits, strict=True):
        if np.isfinite(limit):
            yield f"if (x[{k}] {sign} {float(limit)!r}) x[{k}] = {float(limit)!r};"


def _blank(k: int, blank: Blank) -> str:
    """The statement that fills in a blank. Its conditions read the row as it was before any was filled."""

    def condition(cut: Cut) -> str:
        if cut.levels:
            return f"({' || '.join(f'x[{cut.place}] == {level}' for level in cut.levels)})"
        return f"x[{cut.place}] {'>' if cut.above else '<'} {float(cut.value)!r}"

    conditions = " && ".join([f"isnan(x[{k}])", *map(condition, blank.where.cuts)])
    return f"if ({conditions}) read[{k}] = {blank.value!r};"


def _initialiser(fields: Mapping[str, object]) -> str:
    """The fields are all of a struct's, in its order. C++ before 2020 cannot name them, so comments do."""
    text = "{" + ", ".join(f"/*{name}*/{value}" for name, value in fields.items()) + "}"
    lines = textwrap.fill(text, 100, subsequent_indent=" " * 5, break_on_hyphens=False)
    return lines.replace("/*", "/* ").replace("*/", " */ ")


def _quoted(text: str) -> str:
    """The text for a comment, which it cannot end. Nor can it start one, break a line or form a trigraph."""
    printable = "".join(
        sign if sign.isprintable() else sign.encode("unicode_escape").decode() for sign in text
    )
    return '"' + re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", printable) + '"'
