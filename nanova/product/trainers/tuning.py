"""The numbers that were tuned, on the benchmarks' tuning halves. Each says what it trades off."""

from dataclasses import dataclass
from typing import Literal

BasisName = Literal["polynomial", "cosine"]


@dataclass(frozen=True)
class Weighing:
    """How the members are judged. Errors are in standard deviations of the target."""

    few_rows: int = 250  # Up to here folds judge, which takes longer than one hold-out but uses every row.
    n_folds: int = 5
    caution: float = 60  # In rows. It evens out the weights of members whose errors are alike.
    least_weight: float = 0.08  # A member with less would cost more time and room than it gains.
    promising: float = 0.12  # Least squares goes on from a probe with this error, even if it is behind.
    noise_free: float = 0.02  # With this error the sampler could not keep up, and is not run.
    max_probed_inputs: int = 200


@dataclass(frozen=True)
class Texture:
    """What tells a smooth kernel from a rough one."""

    basis: BasisName
    degree: int  # The features of a number.
    decay: float  # How fast their variances are expected to fall.
    unevenness: float  # How far one feature's log variance may stray from that, as for an even function.
    log_noise: float  # The noise variance that the search starts from.


@dataclass(frozen=True)
class Kernels:
    """The kernels' budgets, and the prior's standard deviations of log variances."""

    tuning_rows: int = 400  # A step's time grows with their square, at least.
    solving_rows: int = 20_000
    centres: int = 1024  # More gain on large tables, but a variance takes time in their square.
    factors: int = 6400  # In all the units, so that there are fewer centres where many inputs interact.
    centres_of_draws: int = 128  # Draws have more only while those add a fifth of the noise.
    further_centres: int = 128  # Beside the rows. Without them, draws would agree too well between rows.
    knots: int = 256  # Of the polylines that trace polynomials. They are then off by about 1e-5.
    features: int = 1000  # Shared among the inputs that do not interact.
    negligible: float = 0.01  # Of the noise. A centre that adds less variance is left out.
    progress: float = 0.002  # In log evidence per row, over four steps: about that share of the error.
    additive: float = 1.0  # The curves' expected variance, beside the products' 1.
    common: float = 2.5  # Of what all inputs share.
    of_input: float = 1.5  # Larger values find the few inputs that matter sooner, and chance effects too.
    of_decay: float = 0.45
    of_noise: float = 6.0


WEIGHING, KERNELS = Weighing(), Kernels()
SMOOTH, ROUGH = Texture("polynomial", 10, 1.5, 1.8, -6), Texture("cosine", 16, 2.0, 0.0, -3)
