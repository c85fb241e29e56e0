"""The numbers that were tuned, on the benchmarks' tuning halves, and the limits on time and memory.

Errors are in standard deviations of the target, and variances in its variance.
"""

from typing import Literal, NamedTuple

BasisName = Literal["polynomial", "cosine"]


class EnsembleTuning(NamedTuple):
    """How the members are tried, weighed and put together."""

    few_rows: int = 250  # Up to here folds judge, which takes longer than one hold-out but uses every row.
    n_folds: int = 5
    stacking_shrinkage: float = 30  # In rows. It evens out the weights of members whose errors are alike.
    min_weight: float = 0.08  # A member with less would cost more time and room than it gains.
    promising_rmse: float = 0.12  # With such an error in sight, least squares goes on even if it is behind.
    noise_free_rmse: float = 0.02  # The sampler could not keep up with this error, and is not run.
    abandon_rmse_ratio: float = 2  # A sampler with this many times the best error is stopped.
    compression_tolerance: float = (
        0.15  # That 256 units may leave, beside the predictions' doubt. Half as many may leave half.
    )
    # A second fit lets this share of the noise follow the prediction. With all, the quiet rows would rule it.
    heteroscedastic_share: float = 0.7
    heteroscedastic_min_train_rmse: float = (
        0.18  # It does so if the first fit leaves this error in its own rows,
    )
    heteroscedastic_max_rmse: float = 0.55  # and no more than this in others.
    hasty_draws: int = 30  # Of a fit that only serves to be judged,
    hasty_rows: int = 160  # and the rows that its kernels are tuned on. More would flatter it less, slowly.


class FeatureTuning(NamedTuple):
    """The features of a numeric input."""

    n_cosines: int = 11  # Of the cosine basis. The sampler's rough detail takes what they miss.
    max_degree: int = 32  # Of least squares, which uses only as many as the rows call for.
    rows_per_knot: int = 3
    margin_rows: int = 10  # Curves carry on beyond the rows, by the room that this many of them take,
    max_margin: float = 0.25  # but by no more than this share of the range.
    trend_margin: float = (
        1.0  # Lines and trends carry on by this share. Collinear inputs and sizes need that.
    )
    tail_probability: float = 1e-4  # Curves reach all but this much of a declared distribution.
    warp_penalty: float = 0.005  # What a warp of 1 must gain in evenness, so that chance gives none.


class KernelSpec(NamedTuple):
    """What tells a smooth kernel from a rough one."""

    basis: BasisName
    degree: int  # The features of a number.
    decay: float  # How fast their variances are expected to fall.
    degree_sd: float  # How far one feature's log variance may stray from that, as for an even function.


class GPTuning(NamedTuple):
    """The first three are the prior's standard deviations of log variances."""

    common_sd: float = 2.5  # Of what all inputs share.
    input_sd: float = 1.5  # More would find the few inputs that matter sooner, and chance effects too.
    decay_sd: float = 0.45  # More suits simulators, and less suits noisy tables.
    log_noise_mean: float = (
        -5
    )  # Its mean, and minus its standard deviation: there may be none, or nothing else.
    tolerance: float = 0.002  # The search stops at this gain in four steps, as a share of the error,
    hasty_progress: float = 0.005  # or at this one with a full sample of rows, whose steps are slow.
    min_centre_variance: float = 0.01  # Of the noise. A centre that adds less variance is left out.
    min_neighbourhood: int = (
        16  # The fewest rows that centres are drawn from. Fewer would say more of each row.
    )
    extra_centres: int = 128  # Beside the rows. Without them, draws would agree too well between rows.
    max_misfit: float = 3  # The noise is raised if all the rows show this many times as much as was tuned.
    irls_steps: int = 8  # With a link, the working problem is renewed this often,
    irls_tolerance: float = 1e-4  # or until the fit moves by this share of the noise.
    clustered_noise_share: float = (
        0.4  # If groups share this much of the noise, the other members are not run.
    )


class GibbsTuning(NamedTuple):
    """The Gibbs sampler. Its run has 20 rounds at most."""

    rank: int = 16
    all_interact_up_to: int = 10  # Inputs. Among more, only those that show an effect do.
    burn_in_rounds: int = 2  # Rounds.
    short: int = 4  # The rounds after it, if a run on more rows follows.
    second: int = 7  # Those of that run, at most. Longer chains overfit some tables.
    hasty: int = 2  # Those of either run, in a fit that only serves to be judged.
    alone: int = 12  # Those of a run that stands alone.
    heavy_tail_ratio: float = (
        1.8  # Errors have heavy tails if their RMS is this many medians. Normal ones have 1.48.
    )
    max_skew: float = 0.12  # Errors whose mean is this many deviations off their median rule that out.
    outlier_error: float = 4  # An error that calls for Student's t unless that clearly loses.
    running_mean_rate: float = (
        0.2  # How far a link's working problem moves toward each draw. More adds its scatter.
    )
    ample_rows_per_input: int = 60  # With fewer, the prior holds the products close to zero.
    constant_scale: float = 0.2  # The prior's scale for a factor's constant, with up to 5 inputs.
    feature_scale: float = 0.1  # That for its first feature, as a share of it.
    total_degree: int = 36  # The products' inputs share this many features,
    rows_per_degree: int = 8  # or one for this many rows,
    min_degree: int = 5  # and each has at least these.
    category_detail_scale: float = (
        20  # On a category's rough detail, which is the whole effect of a rare level.
    )


class LeastSquaresTuning(NamedTuple):
    """Least squares."""

    steps_per_rank: int = 30
    rank_rmse_ratio: float = 0.9  # A rank pays if it leaves less than this share of the error.
    tolerance: float = 0.02  # Steps stop at this gain in four of them, as a share of the error.
    max_evidence_gap: float = (
        0.3  # A fit is left out of a mean if its error is about this share above the best.
    )
    ensemble_rows: int = 1200  # Fewer rows leave much open, and several fits are averaged.
    rows_per_parameter: int = 8  # More would add time, and little accuracy.
    degree_decay: float = 0.03  # A degree's variance is drawn toward this share of the one below it.
    revival_variance: float = 0.1  # The variance that lets the inputs back into new units, shared among them.
    in_use_share: float = 0.7  # Of a weight, determined by the rows.
    score_threshold: float = 30  # A χ² with one degree of freedom, at which the residuals call for a degree.


class MixtureTuning(NamedTuple):
    """The mixtures for missing inputs."""

    max_components: int = 64  # In each fit. More follow the rows more closely, and slow a prediction.
    rows_per_component: int = 4
    min_rows: float = 2.5  # A smaller component would give a row away.
    weight_jitter: float = (
        0.3  # How far a row's weight in a fit strays from 1. More hides it better, and adds noise.
    )
    min_widths: tuple[float, ...] = (0.01, 0.02, 0.04, 0.07)  # The least of each fit's Gaussians.
    rank_share: float = 0.6  # How far a position follows the rank, and not the value.
    iterations: int = 16


class MonotoneTuning(NamedTuple):
    """The terms of a monotone input."""

    n_rows: int = 2500  # That they are fitted at, and as many shuffled ones,
    shuffled_weight: float = 0.1  # which together have this weight beside the others'.
    main_knots: int = 96  # Of a main effect.
    pair_knots: int = 16
    max_weights: int = 600  # Of all the pairs. The time grows with their cube.
    max_pairs: int = 16
    max_levels: int = 40  # A category with more has no pair with a monotone input.
    min_pair_size: float = 0.02  # Nor has an input whose pair is this small beside the held-out error.


class CurveTuning(NamedTuple):
    """The components of a curve. Sizes are relative to a typical sample's."""

    omitted_variance: float = (
        2e-4  # The variance that they may leave of any sample. An index moves by up to its root.
    )
    warn_omitted_variance: float = 0.005  # If they leave this, a warning says so.
    max_components: int = 16
    min_signal_to_noise: float = 2.5  # A component's variance, beside the largest that noise would give.
    full_budget_components: int = 1  # The others are fitted in haste.
    target_rmse: float = 0.003  # A component's error at which no further member is tried.
    max_centres: int = 400  # Of a hasty component's kernels.
    compression_tolerance: float = 0.25  # What compressing one may add, as a share of its error.


class ResourceLimits(NamedTuple):
    """These bound time and memory. Raising one would do no harm to a fit."""

    interacting_inputs: int = 20  # Inputs in the products of the sampler and the kernels.
    lsq_inputs: int = 200  # Of least squares.
    lsq_levels: int = 150  # Of least squares, over all its categorical inputs.
    lsq_parameters: int = 2500  # Of least squares.
    lsq_fits: int = 6  # Of least squares.
    draws: int = 100
    rows: int = 20_000  # For a survey, a mixture, least squares, or a kernel's solution.
    scoring_rows: int = 5000
    tuning_rows: int = 400  # Of a kernel. A step's time grows with their square, at least.
    centres: int = 1024  # A variance takes time in their square.
    gp_factors: int = 6400  # Of a kernel. With many interacting inputs, it has fewer centres and tuning rows.
    gp_features: int = 1000  # Of a kernel, shared among the inputs that do not interact.
    knots: int = 1024  # Of one input.
    total_knots: int = 6000  # They take most of the model file.
    weights: int = 150_000  # In the delivered products. They take most of a prediction's time.
    dependent_weights: int = 40_000  # The same, where missing inputs need the products once per component.


ENSEMBLE, FEATURES, GP, GIBBS = EnsembleTuning(), FeatureTuning(), GPTuning(), GibbsTuning()
LSQ, MIXTURE, MONOTONE, CURVES, LIMITS = (
    LeastSquaresTuning(),
    MixtureTuning(),
    MonotoneTuning(),
    CurveTuning(),
    ResourceLimits(),
)
SMOOTH_KERNEL, ROUGH_KERNEL = KernelSpec("polynomial", 10, 1.5, 1.8), KernelSpec("cosine", 16, 2.0, 0.0)
