"""Version 3 of the model file, key by key. docs/formats.md says what the keys mean.

The keys, on the left, are fixed. The attributes that they are taken from, on the right, are free to change.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, get_args

from nanova.anova.hooker import Hooker, SmoothFeatures, TermBases
from nanova.base.diagnostics import Diagnostic, Severity
from nanova.data.column import Column, ScipyFamily
from nanova.data.dataset import Blank
from nanova.data.links import Link, LogitLink, LogLink
from nanova.data.marginals import Atoms, Quantiles, Range
from nanova.data.regions import Cut, Region
from nanova.data.target_scale import TargetSupport, TargetTransform
from nanova.inference.conformal import Calibration, NoiseScale
from nanova.inference.posterior import Draws, SummedUncertainty, Uncertainty
from nanova.inference.results import StackingResult, TrainerScore
from nanova.io.csv_layout import CsvLayout
from nanova.model.component import Component
from nanova.model.curve import CurveInfo, SampleInfo
from nanova.model.drift.reference import DriftReference, ErrorSums, InputBins, PredictionMoments
from nanova.model.evaluation import Evaluation, ReportOptions, SurrogateInfo
from nanova.model.input_distribution import InputDistribution
from nanova.model.input_space import InputSpace
from nanova.model.inputs import Input
from nanova.model.marginal_grid import Grid, MarginalGrid, PairCounts
from nanova.model.model import Model
from nanova.model.target import Assessment, Target
from nanova.product.bases import Axis, Legendre, Polyline, QuadratureRule
from nanova.product.gp_draws import GPDraws
from nanova.product.input_mixture import Coordinate, GroupMixture, InputMixture
from nanova.product.network import ProductNetwork, Weights
from nanova.storage.codec import (
    ARRAY,
    COUNT,
    FLAG,
    INTEGER,
    JSON,
    MEASURE,
    MEASURES,
    NONNEGATIVE,
    NUMBER,
    POSITIVE,
    TEXT,
    Checked,
    Codec,
    Frame,
    Later,
    Many,
    Maybe,
    Named,
    OneOf,
    Plain,
    Record,
)

VERSION = 3


def _in_jax(module: str, name: str) -> Callable[..., Any]:
    """A class of the paper's side, imported on first use: a product model does without JAX."""
    return lambda **values: getattr(import_module(f"nanova.mixed.{module}"), name)(**values)


_SUBSET = Many(COUNT)

# The inputs and the target.
_COLUMN = Record(
    Column,
    name=("name", TEXT),
    unit=("unit", Maybe(TEXT)),
    levels=("levels", Many(TEXT)),
    codes=("codes", Many(TEXT)),
)
_TRANSFORM = Record(TargetTransform, shift=("shift", NUMBER), scale=("scale", POSITIVE))
_LINK = OneOf(
    identity=("Link", Record(Link)),
    log=("LogLink", Record(LogLink, offset=("offset", NONNEGATIVE), largest=("max_target", NUMBER))),
    logit=("LogitLink", Record(LogitLink)),
)
_QUANTILES = Record(Quantiles, probabilities=("probabilities", ARRAY), values=("values", ARRAY))
_SCALE = OneOf(
    range=("Range", Record(Range, low=("low", NUMBER), width=("width", POSITIVE))),
    quantiles=("Quantiles", _QUANTILES),
)
_GRID = Record(Grid, scaled=("scaled", ARRAY), values=("values", ARRAY))
_CUT = Record(
    Cut,
    place=("input_index", COUNT),
    value=("value", NUMBER),
    above=("above", FLAG),
    levels=("levels", _SUBSET),
)
_REGION = Record(Region, cuts=("cuts", Many(_CUT)))
_BLANK = Record(Blank, value=("value", NUMBER), where=("region", _REGION))
_ATOMS = Record(Atoms, values=("values", ARRAY), masses=("masses", ARRAY))
_LAW = Record(
    InputDistribution,
    distribution=("table", OneOf(atoms=("Atoms", _ATOMS), quantiles=("Quantiles", _QUANTILES))),
    low=("low", NUMBER),
    high=("high", NUMBER),
    choices=("choices", ARRAY),
    count=("is_count", FLAG),
    n_rows=("n_rows", COUNT),
)
_INPUT = Record(
    Input,
    column=("column", _COLUMN),
    scale=("scale", _SCALE),
    low=("low", NUMBER),
    high=("high", NUMBER),
    mean=("mean", NUMBER),
    marginal=(
        "marginal",
        Record(MarginalGrid, fine=("fine", _GRID), coarse=("coarse", _GRID), rows=("rows", Maybe(ARRAY))),
    ),
    steps=("steps", ARRAY),
    blank=("blank", Maybe(_BLANK)),
    law=("distribution", _LAW),
    condition=("condition", Maybe(TEXT)),
)

# The product network.
_LEGENDRE = Record(
    Legendre, low=("low", NUMBER), high=("high", NUMBER), size=("size", COUNT), warp=("warp", NUMBER)
)
_RULE = Record(QuadratureRule, nodes=("nodes", ARRAY), masses=("masses", ARRAY))
_AXIS = Record(
    Axis,
    basis=(
        "basis",
        OneOf(
            polyline=("Polyline", Record(Polyline, knots=("knots", ARRAY))), legendre=("Legendre", _LEGENDRE)
        ),
    ),
    rule=("rule", _RULE),
    shapes=("feature_coefficients", ARRAY),
)
_WEIGHTS = Record(
    Weights,
    offset=("offset", ARRAY),
    additive=("additive", Many(ARRAY)),
    constant=("constant", ARRAY),
    varying=("varying", Many(ARRAY)),
)
_PRODUCT = Record(
    ProductNetwork,
    axes=("axes", Many(_AXIS)),
    interacting=("interacting", _SUBSET),
    fit_order=("fit_order", COUNT),
    weights=("weights", _WEIGHTS),
)

# The paper's network, and its baselines.
_LAYERS = Many(Record(_in_jax("layers", "Dense"), weight=("weight", ARRAY), bias=("bias", ARRAY)))
_ACTIVATION = OneOf(
    sigmoid=("Sigmoid", Record(_in_jax("activations", "Sigmoid"))),
    swish=("Swish", Record(_in_jax("activations", "Swish"))),
    rectified_power=(
        "RectifiedPower",
        Record(_in_jax("activations", "RectifiedPower"), degree=("degree", COUNT)),
    ),
)
_MIXED = Record(
    _in_jax("network", "MixedNetwork"),
    layers=("layers", _LAYERS),
    activation=("activation", _ACTIVATION),
    idle=("idle", _SUBSET),
)
_MLP = Record(
    _in_jax("baselines", "Perceptron"), layers=("layers", _LAYERS), activation=("activation", _ACTIVATION)
)
_NETWORK = OneOf(
    product=("ProductNetwork", _PRODUCT),
    mixed=("MixedNetwork", _MIXED),
    mlp=("Perceptron", _MLP),
    nam=("AdditiveNetwork", Record(_in_jax("baselines", "AdditiveNetwork"), parts=("parts", _MLP))),
)

_SHARED = Record(
    GPDraws, additive=("additive", _PRODUCT), units=("units", _PRODUCT), amplitudes=("amplitudes", ARRAY)
)
_DRAWS = Record(
    Draws,
    networks=("networks", OneOf(product=("ProductNetwork", _PRODUCT), shared=("GPDraws", _SHARED))),
    magnification=("magnification", NUMBER),
)
_UNCERTAINTY = Record(
    Uncertainty,
    draws=("draws", Many(_DRAWS)),
    noise=("noise", NONNEGATIVE),
    aliased=("aliased", Many(Many(_SUBSET))),
)
_DOUBT = OneOf(
    draws=("Uncertainty", _UNCERTAINTY),
    sum=(
        "SummedUncertainty",
        Record(
            partial(SummedUncertainty, ()),
            noise=("noise", NONNEGATIVE),
            parts=("parts", Many(_UNCERTAINTY)),
            shares=("shares", ARRAY),
        ),
    ),
)
_CALIBRATION = Record(
    Calibration,
    scores=("scores", ARRAY),
    law=("noise_scale", Record(NoiseScale, predictions=("predictions", ARRAY), sizes=("sizes", ARRAY))),
    lean=("skew", NUMBER),
    shape=("quantile_table", ARRAY),
    unmodelled=("unmodelled_variance", NONNEGATIVE),
    lowest=("lower_limit", Maybe(NUMBER)),
)

# Dependent inputs.
_COORDINATE = Record(
    Coordinate,
    place=("index", COUNT),
    knots=("knots", ARRAY),
    positions=("positions", ARRAY),
    density=("density", ARRAY),
    features=("feature_means", ARRAY),
    curve=("additive_mean", ARRAY),
    variance=("variance", ARRAY),
)
_MIXTURE = Record(
    GroupMixture,
    log_weights=("log_weights", ARRAY),
    coordinates=("coordinates", Many(_COORDINATE)),
    n_fine=("n_fine", COUNT),
)
_JOINT = Maybe(Record(InputMixture, mixtures=("mixtures", Many(_MIXTURE))))
_FEATURES = Record(
    SmoothFeatures, knots=("knots", ARRAY), shapes=("coefficients", ARRAY), degrees=("degrees", ARRAY)
)
_BASES = Record(
    TermBases,
    features=("features", Many(_FEATURES)),
    pair_degree=("pair_degree", COUNT),
    pairs=("pairs", Many(_SUBSET)),
)
_HOOKER = Record(
    Hooker,
    bases=("bases", _BASES),
    mean=("mean", NUMBER),
    coefficients=("coefficients", Many(ARRAY)),
    shares=("shares", MEASURES),
    structural=("structural", MEASURES),
    left=("residual_shares", MEASURES),
)

# What the fit found.
_LAYOUT = Record(
    CsvLayout,
    header=("header", Many(TEXT)),
    units=("units", Many(TEXT)),
    separator=("separator", TEXT),
    decimal=("decimal", TEXT),
    encoding=("encoding", TEXT),
)
_FAMILY = Record(
    ScipyFamily,
    name=("name", TEXT),
    positional=("positional", Many(MEASURE)),
    named=("named", Named(MEASURE)),
)
_REQUEST = Record(
    ReportOptions,
    source=("source", Maybe(TEXT)),
    groups=("input_groups", Named(_SUBSET)),
    max_order=("max_order", Maybe(COUNT)),
    decompose=("decompose", FLAG),
    weighted_by=("weighted_by", Maybe(TEXT)),
    layout=("layout", Maybe(_LAYOUT)),
    families=("families", Named(_FAMILY)),
)
_MISSING = Frame(("missing",), ("n_missing", "rmse", "rmse_in_units"), ("rmse_dropped", "rmse_conditional"))
_ERRORS = ("rows", "rmse_in_units", "bias_in_units")
_SCATTER = Frame(numbers=("observed", "predicted", "rows"))
_EVALUATION = Record(
    Evaluation,
    n_rows=("n_rows", Named(COUNT)),
    refit=("refit", FLAG),
    fell_back=("fell_back", FLAG),
    novelty=("split_kind", TEXT),
    split_by=("split_by", Maybe(TEXT)),
    n_all=("n_all", COUNT),
    n_folds=("n_folds", COUNT),
    n_judged=("n_held_out", COUNT),
    n_independent=("n_independent", COUNT),
    linear_r2=("linear_r2", Maybe(MEASURE)),
    scores=("scores", Named(MEASURE)),
    explains=("beats_constant", FLAG),
    interval_coverage=("interval_coverage", Maybe(MEASURE)),
    interval_width=("interval_width", Maybe(MEASURE)),
    errors=("errors", Frame(("split", "max_order"), ("rmse",))),
    missing=("missing", Maybe(Later(_MISSING))),
    by_group=("by_group", Maybe(Frame(("group",), _ERRORS))),
    over_time=("over_time", Maybe(Frame(("start", "end"), _ERRORS))),
    scatter=("scatter", _SCATTER),
    curve=("history", Frame(numbers=("step", "train_rmse", "validation_rmse"), optional=("test_rmse",))),
    best_step=("best_step", COUNT),
)
_PAIR_COUNTS = Record(PairCounts, pair=("pair", _SUBSET), width=("width", POSITIVE), counts=("counts", ARRAY))
_INDICES = tuple(kind + side for kind in ("first", "total", "shapley") for side in ("", "_low", "_high"))
_CLONING = Record(
    SurrogateInfo,
    n_evaluations=("n_evaluations", COUNT),
    n_failed=("n_failed", COUNT),
    n_fresh=("n_test_points", COUNT),
)
_WEIGHING = Record(
    StackingResult,
    members=("scores", Named(Record(TrainerScore, rmse=("rmse", MEASURE), weight=("weight", NUMBER)))),
    n_rows=("n_rows", COUNT),
    n_folds=("n_folds", COUNT),
)
_BINS = Record(InputBins, edges=("edges", ARRAY), tails=("tails", ARRAY), alike=("design_effect", POSITIVE))
_SUMS = Record(
    ErrorSums,
    powers=("powers", MEASURES),
    covered=("covered", NUMBER),
    by_bin=("by_bin", Many(MEASURES)),
    by_fault=("by_fault", Many(MEASURES)),
    alike=("design_effect", POSITIVE),
)
_LEVEL = Record(
    PredictionMoments,
    n_rows=("n_rows", COUNT),
    mean=("mean", NUMBER),
    variance=("variance", NONNEGATIVE),
    parts=("mean_shap", Maybe(MEASURES)),
)
_BASELINE_KEYS: dict[str, tuple[str, Codec]] = {
    "bins": ("bins", Many(_BINS)),
    "counts": ("counts", Many(ARRAY)),
    "errors": ("errors", Maybe(_SUMS)),
    "level": ("moments", Maybe(_LEVEL)),
}
_BASELINE = Record(
    DriftReference,
    **_BASELINE_KEYS,
    weighted=("weighted", Maybe(Record(DriftReference, **_BASELINE_KEYS))),
    thinned=("is_thinned", FLAG),
)

_GRAIN = Record(
    TargetSupport, whole=("is_integer", FLAG), least=("lower", Maybe(NUMBER)), most=("upper", Maybe(NUMBER))
)
_DIAGNOSTIC = Record(
    Diagnostic,
    code=("code", TEXT),
    severity=("severity", Checked(TEXT, lambda text: text in get_args(Severity), "it is no known severity")),
    message=("message", TEXT),
    bears_on=("bears_on", Many(TEXT)),
)

# The model.
_SPACE = Record(
    InputSpace,
    inputs=("inputs", Many(_INPUT)),
    n_rows=("n_rows", COUNT),
    checksum=("checksum", Maybe(TEXT)),
    measure=("measure", TEXT),
    measure_is_observed=("measure_is_observed", FLAG),
    pair_counts=("pair_counts", Many(_PAIR_COUNTS)),
    dependence=("dependence", Maybe(Frame(("pair",), ("strength",)))),
    failures=("failures", Many(_REGION)),
)
_COMPONENT = Record(
    dict,  # It becomes a component once it has its space.
    network=("network", _NETWORK),
    posterior=("posterior", Maybe(_DOUBT)),
    input_mixture=("input_mixture", _JOINT),
    choices=("choices", Named(TEXT)),
    holds_rows=("holds_rows", FLAG),
    monotone=("monotone", Named(INTEGER, keys=COUNT)),
    stacking=("stacking", Maybe(_WEIGHING)),
    hooker=("hooker", Maybe(Later(_HOOKER))),
    duplicates=("duplicates", Maybe(Later(Frame(("group",), _INDICES)))),
)
_ASSESSMENT = Record(
    Assessment,
    rmse=("rmse", MEASURE),
    r2=("r2", MEASURE),
    losses=("losses", ARRAY),
    has_indices=("has_indices", FLAG),
    diagnostics=("diagnostics", Many(_DIAGNOSTIC)),
    evaluation=("evaluation", Maybe(_EVALUATION)),
    drift_reference=("drift_reference", Maybe(Later(_BASELINE))),
)
_TARGET = Record(
    Target,
    column=("column", _COLUMN),
    transform=("transform", _TRANSFORM),
    calibration=("calibration", _CALIBRATION),
    assessment=("assessment", _ASSESSMENT),
    link=("link", _LINK),
    floor=("floor", Maybe(NUMBER)),
    support=("support", _GRAIN),
    classes=("classes", Plain(list, list)),
    residual_variance=("residual_variance", NONNEGATIVE),
)
_SAMPLE = Record(
    SampleInfo,
    n_rows=("n_rows", COUNT),
    omitted_variance=("omitted_variance", NUMBER),
    scatter=("scatter", _SCATTER),
)
_CURVE = Record(
    CurveInfo,
    column=("column", _COLUMN),
    assessment=("assessment", _ASSESSMENT),
    samples=("samples", Many(_SAMPLE)),
    rules=("rules", Many(_RULE)),
    unmodelled_variance=("unmodelled_variance", NONNEGATIVE),
)


def _assemble(spaces: tuple[InputSpace, ...], components: tuple[dict[str, Any], ...], **others: Any) -> Model:
    """The components share one space, or else each has its own."""
    if len(spaces) == 1:
        spaces *= len(components)
    return Model(
        tuple(Component(space, **fields) for space, fields in zip(spaces, components, strict=True)), **others
    )


MODEL = Record(
    _assemble,
    spaces=("spaces", Many(_SPACE)),
    components=("components", Many(_COMPONENT)),
    targets=("targets", Many(_TARGET)),
    loadings=("loadings", ARRAY),
    settings=("settings", JSON),
    options=("options", _REQUEST),
    curve=("curve", Maybe(_CURVE)),
    surrogate=("surrogate", Maybe(_CLONING)),
    removed=("removed", Many(_SUBSET)),
)
