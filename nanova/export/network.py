"""One product network in C. network.c has the code, and this the numbers."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

import jinja2
import numpy as np
import pandas as pd

from nanova.data.dataset import Blank
from nanova.data.links import IDENTITY, MAX_LOG, MAX_LOG_ODDS
from nanova.data.marginals import Range
from nanova.data.regions import Cut
from nanova.data.target_scale import UNSCALED
from nanova.model.component import Component
from nanova.model.inputs import Input
from nanova.model.target import Target
from nanova.product.bases import Polyline
from nanova.product.input_mixture import WEIGHT_CUTOFF, Coordinate, GroupMixture
from nanova.product.network import ProductNetwork

_BLOCK = 8  # network.c multiplies this many units at a time.


class Program:
    def __init__(self, component: Component, target: Target | None, suffix: str) -> None:
        """Without a target, it gives the network's own value. The suffix keeps its names apart from those of
        other networks in the file."""
        network = component.network
        assert isinstance(network, ProductNetwork)
        self.component, self.inputs = component, component.space.inputs
        self.transform = target.transform if target else UNSCALED
        self.link = target.link if target else IDENTITY
        self.floor = target.floor if target else None
        self.network, self.suffix, self.arrays = network, suffix, dict[str, str]()
        self.n_units, self.linked = network.n_draws * network.rank, self.link != IDENTITY
        self.padded = max(_BLOCK, -(-self.n_units // _BLOCK) * _BLOCK)
        self.mixtures = component.input_mixture.mixtures if component.input_mixture else ()
        self.orders = network.fit_order + 1 if network.fit_order < len(network.interacting) else 1
        self.components = max((len(mixture.log_weights) for mixture in self.mixtures), default=0)
        self.cleaning = [line for k, entry in enumerate(self.inputs) for line in _cleaning(k, entry)]
        self.blanks = [_blank(k, entry.blank) for k, entry in enumerate(self.inputs) if entry.blank]

    @property
    def functions(self) -> dict[str, str]:
        """By the ending of the public function that calls it."""
        conditional = "of_cleaned" if self.cleaning or self.blanks else "network"
        names = {"": "with_blanks" if self.blanks else conditional, "_conditional": conditional}
        return {rule: name + self.suffix for rule, name in names.items()}

    @property
    def stack_kb(self) -> int:
        products = (3 if self.mixtures else 1) + self.linked * (2 if self.mixtures else 1)
        numbers = products * self.orders * self.padded + (1 + 3 * self.linked) * self.components
        return 1 + 8 * (numbers + 2 * self.network.n_inputs) // 1000

    @cached_property
    def code(self) -> str:
        network = self.network
        mixtures, orders, components = self.mixtures, self.orders, self.components
        sizes = {
            "INPUTS": (network.n_inputs, "The length of x."),
            "CURVES": (
                max(table.shape[1] for table in network.basis_coefficients),
                "The most that one input has.",
            ),
            "MEMBERS": (network.n_draws, "The fits whose mean is the model."),
            "UNITS": (self.padded, "Their products, padded to whole blocks."),
            "BLOCK": (_BLOCK, "The units whose sums stay in registers."),
            "ORDERS": (orders, "See Products."),
        }
        if mixtures:
            sizes["MIXTURES"] = len(mixtures), "One for each group of dependent inputs."
            sizes["COMPONENTS"] = components, "The most that one mixture has."
        code = template("network.c").render(
            low=float(self.transform.shift),
            width=float(self.transform.scale),
            offset=float(network.weights.offset.mean()),
            floor=self.floor,
            link=self.linked and self.link.name,
            most_log=MAX_LOG,
            most_log_odds=MAX_LOG_ODDS,
            sizes=sizes,
            n_units=self.n_units,
            least_weight=WEIGHT_CUTOFF,
            inputs=list(map(self._input, range(network.n_inputs))),
            mixtures=[self._mixture(n, mixture) for n, mixture in enumerate(mixtures)],
            cleaning=self.cleaning,
            blanks=self.blanks,
            arrays=self.arrays,
        )
        return _renamed(code, sizes, self.suffix) if self.suffix else code

    def _input(self, k: int) -> str:
        entry, network, joint = self.inputs[k], self.network, self.component.input_mixture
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
        fields["features"] = network.basis_coefficients[k].shape[1] - 1
        fields["curves"] = self._array(f"curves_{k}", network.basis_coefficients[k])
        if k in network.interacting:
            n = network.interacting.index(k)
            factors = np.concatenate([network.weights.constant[n, None], network.weights.varying[n]])
            fields["factors"] = self._units(f"factors_{k}", factors.reshape(len(factors), -1))
        if self.linked:
            nodes, masses = network.axes[k].positive_rule
            fields["points"] = len(nodes)
            fields |= {
                "nodes": self._array(f"nodes_{k}", nodes),
                "masses": self._array(f"masses_{k}", masses),
            }
        if joint:
            fields["dependent"] = int(k in joint.inputs)
        return _initialiser(fields)

    def _mixture(self, n: int, mixture: GroupMixture) -> dict[str, object]:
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
            "few": mixture.max_missing_for_fine,
            "sum": weights[0] @ curves,
            "products": self._units(f"products_{n}", weights[0] @ factors),
        }
        return {
            "fields": _initialiser(fields),
            "coordinates": list(map(self._coordinate, mixture.coordinates)),
        }

    def _coordinate(self, coordinate: Coordinate) -> str:
        k = coordinate.index
        fields: dict[str, object] = {"input": k, "size": len(coordinate.knots), "knots": 0, "positions": 0}
        if len(coordinate.knots):
            fields["knots"] = self._array(f"quantiles_{k}", coordinate.knots)
            fields["positions"] = self._array(f"positions_{k}", coordinate.positions)
        fields["density"] = self._array(f"density_{k}", coordinate.density)
        fields["curves"] = self._array(
            f"means_{k}", np.c_[coordinate.additive_mean, coordinate.feature_means]
        )
        if self.linked:
            fields["variances"] = self._array(f"variances_{k}", coordinate.variance)
        return _initialiser(fields)

    def _units(self, name: str, values: np.ndarray) -> str:
        return self._array(name, np.pad(values, ((0, 0), (0, self.padded - self.n_units))))

    def _array(self, name: str, values: np.ndarray) -> str:
        self.arrays[name] = listing(values)
        return name


def template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader(__name__, "")
    return jinja2.Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True).get_template(name)


def listing(values: np.ndarray) -> str:
    """Python prints the shortest digits that read back as the same double."""
    numbers = list(map(repr, values.astype(float).ravel().tolist()))
    return "\n".join(f"    {', '.join(numbers[n : n + 4])}," for n in range(0, len(numbers), 4))


def _renamed(code: str, constants: Iterable[str], suffix: str) -> str:
    """C has no namespaces, so every name that the code declares at its top level gets the suffix."""
    declared = re.findall(r"(?m)^(?:static|typedef double|\}) [\w *]*?(\w+)[\[(;]", code)
    pattern = rf"(?s)/\*.*?\*/|\b({'|'.join({*declared, *constants})})\b"
    return re.sub(pattern, lambda found: found[0] + suffix * bool(found[1]), code)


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
            return f"({' || '.join(f'x[{cut.input_index}] == {level}' for level in cut.levels)})"
        return f"x[{cut.input_index}] {'>' if cut.above else '<'} {float(cut.value)!r}"

    conditions = " && ".join([f"isnan(x[{k}])", *map(condition, blank.region.cuts)])
    return f"if ({conditions}) read[{k}] = {blank.value!r};"


def _initialiser(fields: Mapping[str, object]) -> str:
    """The fields are all of a struct's, in its order. C++ before 2020 cannot name them, so comments do."""
    text = "{" + ", ".join(f"/*{name}*/{value}" for name, value in fields.items()) + "}"
    lines = textwrap.fill(text, 100, subsequent_indent=" " * 5, break_on_hyphens=False)
    return lines.replace("/*", "/* ").replace("*/", " */ ")
