"""The numbers that were tuned, on the benchmarks' tuning halves, and the limits on time and memory.

Errors are in standard deviations of the target, and variances in its variance. `interface.Budget` has the
limits that differ between a fold and the final fit.
"""

from typing import Literal, NamedTuple

BasisName = Literal["polynomial", "cosine"]


class EnsembleTuning(NamedTuple):
    """Which trainers are run, and how their fits are weighted and averaged.

    Attributes
    ----------
    few_rows
        Up to here a fit's uncertainty includes that of its kernels, and a design is fitted by kernels alone.
    stacking_shrinkage
        In rows. It evens out the weights of trainers whose errors are alike.
    min_weight
        A trainer with less would cost more time and room than it gains.
    many_rows, max_kernel_lag
        With more rows than this in a fold, a kernel is dropped if its error is so many times the wave units'.
        They gain more than it does from the final fit's further rows, and it is the one that errs in wild
        rows.
    promising_rmse
        With such an error in sight, least squares goes on even if it is behind.
    noise_free_rmse
        A target that is fitted so well has no noise. Wave units could not keep up, and are not run.
    abandon_rmse_ratio
        A trainer that has this many times the best error in the first folds is not run on the others.
    compression_tolerance
        The change that 256 units may make, in predictive standard deviations. Half as many may make half.
    heteroscedastic_share
        The share of the noise that follows the prediction. With all of it, the quiet rows would rule the fit.
    heteroscedastic_min_train_rmse, heteroscedastic_max_rmse
        It does so if a fold's fit leaves this error in its own rows, and no more than this in others.
    """

    few_rows: int = 250
    stacking_shrinkage: float = 30
    min_weight: float = 0.08
    many_rows: int = 5000
    max_kernel_lag: float = 1.05
    promising_rmse: float = 0.12
    noise_free_rmse: float = 0.02
    abandon_rmse_ratio: float = 2
    compression_tolerance: float = 0.15
    heteroscedastic_share: float = 0.7
    heteroscedastic_min_train_rmse: float = 0.18
    heteroscedastic_max_rmse: float = 0.55


class FeatureTuning(NamedTuple):
    """The features of a numeric input.

    Attributes
    ----------
    n_cosines
        Of least squares' cosine basis, and of the screening.
    max_degree
        Of least squares, which uses only as many degrees as the rows call for.
    rows_per_knot
        Of a polyline.
    margin_rows, max_margin
        Shape functions carry on beyond the rows, by the room that this many rows take, but by no more than
        this share of the range.
    trend_margin
        Lines and trends carry on by this share. Collinear inputs and sizes need that.
    tail_probability
        Shape functions reach all but this much of a declared distribution.
    warp_penalty
        What a warp of 1 must gain in evenness, so that chance gives none.
    """

    n_cosines: int = 11
    max_degree: int = 32
    rows_per_knot: int = 3
    margin_rows: int = 10
    max_margin: float = 0.25
    trend_margin: float = 1.0
    tail_probability: float = 1e-6
    warp_penalty: float = 0.005


class KernelSpec(NamedTuple):
    """What tells a smooth kernel from a rough one.

    Attributes
    ----------
    basis, degree
        The kind and the number of a numeric input's features.
    decay
        How fast their variances are expected to fall.
    degree_sd
        How far one feature's log variance may stray from that, as it does for an even function.
    is_sparse
        Whether, among many inputs, only those interact that show an effect.
    """

    basis: BasisName
    degree: int
    decay: float
    degree_sd: float
    is_sparse: bool


class GPTuning(NamedTuple):
    """The Gaussian processes. The first three are the prior's standard deviations of log variances.

    Attributes
    ----------
    common_sd
        Of what all inputs share.
    input_sd
        More would find the few inputs that matter sooner, and chance effects too.
    decay_sd
        More suits simulators, and less suits noisy tables.
    log_noise_mean
        Also minus its standard deviation: there may be no noise, or nothing else.
    tolerance, full_sample_tolerance
        The search stops at this gain in four steps, as a share of the error. A full sample's steps are slow.
    min_centre_variance
        A centre that adds less than this share of the noise is left out.
    min_neighbourhood
        The fewest rows that centres are drawn from. Fewer would say more of each row.
    extra_centres
        Beside those near the rows. Without them, draws would agree too well between rows.
    draws_per_kernel
        Where the draws are spread over the folds' kernels.
    max_misfit
        The noise is raised if all the rows show this many times as much as was tuned.
    irls_steps, irls_tolerance
        Under a link, the working response is renewed this often, or until the fit moves by this share of the
        noise.
    all_interact_up_to
        More inputs than this count as many: see `KernelSpec.is_sparse`.
    clustered_noise_share
        If groups share this much of the noise, the other trainers are not run.
    """

    common_sd: float = 2.5
    input_sd: float = 1.5
    decay_sd: float = 0.45
    log_noise_mean: float = -5
    tolerance: float = 0.002
    full_sample_tolerance: float = 0.005
    min_centre_variance: float = 0.01
    min_neighbourhood: int = 16
    extra_centres: int = 128
    draws_per_kernel: int = 20
    max_misfit: float = 3
    irls_steps: int = 8
    irls_tolerance: float = 1e-4
    all_interact_up_to: int = 10
    clustered_noise_share: float = 0.4


class RobustTuning(NamedTuple):
    """Fits under Student's t.

    Attributes
    ----------
    heavy_tail_ratio
        Errors have heavy tails if their RMS is this many median absolute errors. Normal ones have 1.48.
    max_skew
        Errors whose mean is this many standard deviations off their median rule out Student's t.
    outlier_error
        An error that calls for Student's t, unless that clearly loses.
    min_gain, clear_gain, max_loss
        In standard errors of one kernel's held-out loss: the gains at which Student's t replaces normal noise
        for that kernel and for every trainer, and the loss at which it is dropped. Between, both are stacked.
    min_noise_share
        If a fit's error in its own rows is a smaller share of that in others, the tails are misfit, not
        noise.
    min_scale
        The noise's scale is at least this share of the RMS error, even if most rows are met exactly.
    """

    heavy_tail_ratio: float = 1.8
    max_skew: float = 0.12
    outlier_error: float = 4
    min_gain: float = 1
    clear_gain: float = 2.5
    max_loss: float = 2
    min_noise_share: float = 0.75
    min_scale: float = 1e-4


class LeastSquaresTuning(NamedTuple):
    """Least squares.

    Attributes
    ----------
    steps_per_rank, tolerance
        A rank's steps stop at this many, or at this gain in four of them, as a share of the error.
    rank_rmse_ratio
        A rank pays if it leaves less than this share of the error.
    max_evidence_gap
        A fit is left out of a mean if its error is about this share above the best.
    max_parameters_behind
        A fit that is still behind another trainer does not grow beyond this. A step's time goes with the
        square.
    ensemble_rows
        Fewer rows leave much open, and several fits are averaged.
    rows_per_parameter
        More would add time, and little accuracy.
    degree_decay
        A degree's variance is drawn toward this share of the one below it.
    revival_variance
        The variance that lets the inputs back into new units, shared among them.
    in_use_share
        A weight is in use if the rows determine this share of it.
    score_threshold
        A χ² with one degree of freedom, at which the residuals call for a degree.
    straight_noise
        With no more noise than this, an input in which the fit is straight carries on beyond the rows. More
        noise could hide a bend.
    """

    steps_per_rank: int = 30
    tolerance: float = 0.02
    rank_rmse_ratio: float = 0.9
    max_evidence_gap: float = 0.3
    max_parameters_behind: int = 800
    ensemble_rows: int = 1200
    rows_per_parameter: int = 8
    degree_decay: float = 0.03
    revival_variance: float = 0.1
    in_use_share: float = 0.7
    score_threshold: float = 30
    straight_noise: float = 0.01


class WaveTuning(NamedTuple):
    """Wave units.

    Attributes
    ----------
    min_rows
        With fewer, they gain too little to be worth importing JAX and compiling.
    n_units, rows_for_wide
        Of each net, or twice as many from so many rows on. More nets of fewer units suit noisy targets, and
        fewer nets of more suit exact ones.
    n_knots, n_cosines, cosine_decay
        A number's factors are traced at so many knots. Its phases have so many cosines, whose sizes fall with
        this power of their frequency. A lower power finds more detail, and more chance effects.
    n_hats
        The knots of a number's envelopes.
    whitening_ridge
        Directions in which the inputs have less variance than this are not whitened in full.
    amplitude_scale, scale_rate
        How fast the amplitudes and the inputs' scales move, beside the other weights.
    learning_rate, batch_rows
        Of Adam.
    rows_seen, rows_seen_power, max_rows_seen
        The batches of a table of 1,000 rows hold so many in all. That grows with this power of the rows.
    tightness, tight_step_share
        The tight prior's factor on the penalty, and its share of the steps. It suits a noisy target.
    noisy_rmse
        It goes first if the kernels' error is above this, unless the rows are many.
    clear_lead, slight_lead
        As shares of the kernels' error. The tight prior follows the usual one unless that has a clear lead,
        and the usual one follows the tight one if that has at least a slight one.
    max_rows_for_tight
        With more, the prior hardly matters.
    penalty, envelope_shrinkage
        The prior's precision, and the envelopes' share of it. More suits additive targets.
    weight_decay, dropout
        They keep a net from learning its rows by heart, which would hide the noise from the penalty. Beyond
        `rows_for_wide`, dropout falls with the root of the rows.
    tolerance, max_features
        The change that dropping small units and features may cause, as a share of the noise; and the most
        features that an input keeps.
    """

    min_rows: int = 500
    n_units: int = 64
    rows_for_wide: int = 20_000
    n_knots: int = 128
    n_cosines: int = 12
    cosine_decay: float = 1.2
    n_hats: int = 8
    whitening_ridge: float = 0.03
    amplitude_scale: float = 3
    scale_rate: float = 0.5
    learning_rate: float = 0.06
    batch_rows: int = 128
    rows_seen: float = 150_000
    rows_seen_power: float = 0.55
    max_rows_seen: float = 8e6
    tightness: float = 14
    tight_step_share: float = 0.6
    noisy_rmse: float = 0.3
    clear_lead: float = 0.92
    slight_lead: float = 0.99
    max_rows_for_tight: int = 50_000
    penalty: float = 0.5
    envelope_shrinkage: float = 0.4
    weight_decay: float = 0.01
    dropout: float = 0.1
    tolerance: float = 0.05
    max_features: int = 64


class RestraintTuning(NamedTuple):
    """How far a network may go between the rows.

    Attributes
    ----------
    max_overshoot
        How far beyond the targets it may go within the inputs' ranges, in ranges of the targets.
    caps
        Those that are tried in turn, in root mean squares of what is capped.
    max_effect, cap_for_effects
        A capped network's main effects stay within so many ranges of the targets, and shrink below this cap.
    cap_change, max_change
        In the training rows, as shares of the held-out error: what capping one member may change before it
        loses weight instead, and what may be changed in all.
    """

    max_overshoot: float = 2.5
    caps: tuple[float, ...] = (5, 3, 2, 1.4, 1, 0.7, 0.4, 0.2, 0)
    max_effect: float = 1.5
    cap_for_effects: float = 0.75
    cap_change: float = 0.1
    max_change: float = 1.0


class DetailTuning(NamedTuple):
    """Rough additive detail.

    Attributes
    ----------
    min_log_evidence
        An input gets detail if the rows favour it by this much.
    """

    min_log_evidence: float = 3


class MixtureTuning(NamedTuple):
    """The mixture models for missing inputs.

    Attributes
    ----------
    max_components, rows_per_component
        Of each fit. More components follow the rows more closely, and slow a prediction.
    min_rows
        A smaller component would give a row away.
    weight_jitter
        How far a row's weight in a fit strays from 1. More hides it better, and adds noise.
    min_widths
        The least width of each fit's Gaussians.
    rank_share
        How far a position follows the rank, and not the value.
    iterations
        Of expectation–maximisation.
    """

    max_components: int = 64
    rows_per_component: int = 4
    min_rows: float = 2.5
    weight_jitter: float = 0.3
    min_widths: tuple[float, ...] = (0.01, 0.02, 0.04, 0.07)
    rank_share: float = 0.6
    iterations: int = 16


class MonotoneTuning(NamedTuple):
    """The terms of a monotone input.

    Attributes
    ----------
    n_rows, shuffled_weight
        They are fitted at this many rows, and as many shuffled ones, which have this relative weight.
    main_knots, pair_knots
        Of a main effect, and of each input in a pair.
    max_weights, max_pairs
        Of all the pairs. The time grows with the cube of the weights.
    max_levels, min_pair_size
        There is no pair with a category of more levels, or if it is this small beside the held-out error.
    """

    n_rows: int = 2500
    shuffled_weight: float = 0.1
    main_knots: int = 96
    pair_knots: int = 16
    max_weights: int = 600
    max_pairs: int = 16
    max_levels: int = 40
    min_pair_size: float = 0.02


class CurveTuning(NamedTuple):
    """The principal components of a curve. Sizes are relative to a typical sample's.

    Attributes
    ----------
    omitted_variance, warn_omitted_variance
        What the components may leave of any sample, and what draws a warning. An index moves by up to its
        root.
    max_components
        Each has a network of its own.
    min_signal_to_noise
        A component's variance, beside the largest that noise would give.
    target_rmse
        A component's error at which no further trainer is tried.
    max_centres
        Of the kernels of all but the strongest component.
    compression_tolerance
        What compressing a component may add, as a share of its error.
    """

    omitted_variance: float = 2e-4
    warn_omitted_variance: float = 0.005
    max_components: int = 16
    min_signal_to_noise: float = 2.5
    target_rmse: float = 0.003
    max_centres: int = 400
    compression_tolerance: float = 0.25


class ResourceLimits(NamedTuple):
    """These bound time and memory. Raising one would do no harm to a fit.

    Attributes
    ----------
    interacting_inputs
        In the kernels' products.
    lsq_inputs, lsq_levels, lsq_parameters
        Of least squares. The levels count over all its categorical inputs.
    wave_inputs, wave_levels
        With more inputs, wave units are not tried. A category's further levels get only additive detail.
    design_numbers
        In the wave units' design matrix, if it is to be kept between the passes over the rows.
    centre_rows
        That a kernel's centres are drawn among.
    rows
        For the screening, a mixture, least squares, or a kernel's solution.
    scoring_rows
        Of each split, for an error.
    gp_factors
        Centres times interacting inputs. With many inputs, a kernel has fewer centres and tuning rows.
    gp_features
        Shared among a kernel's inputs that do not interact.
    knots, total_knots
        Of one input, and of all. They take most of the model file.
    weights, dependent_weights
        In the final products, which take most of a prediction's time. With dependent inputs, a missing input
        needs the products once for each component of a mixture.
    """

    interacting_inputs: int = 20
    lsq_inputs: int = 200
    lsq_levels: int = 150
    lsq_parameters: int = 2500
    wave_inputs: int = 160
    wave_levels: int = 512
    design_numbers: int = 2**27
    centre_rows: int = 1024
    rows: int = 20_000
    scoring_rows: int = 5000
    gp_factors: int = 6400
    gp_features: int = 1000
    knots: int = 1024
    total_knots: int = 6000
    weights: int = 150_000
    dependent_weights: int = 40_000


ENSEMBLE = EnsembleTuning()
FEATURES = FeatureTuning()
GP = GPTuning()
ROBUST = RobustTuning()
LSQ = LeastSquaresTuning()
WAVES = WaveTuning()
RESTRAINT = RestraintTuning()
DETAIL = DetailTuning()
MIXTURE = MixtureTuning()
MONOTONE = MonotoneTuning()
CURVES = CurveTuning()
LIMITS = ResourceLimits()
SMOOTH_KERNEL = KernelSpec("polynomial", 10, 1.5, 1.8, is_sparse=True)
ROUGH_KERNEL = KernelSpec("cosine", 16, 2.0, 0.0, is_sparse=False)


class KrigingTuning(NamedTuple):
    """The process that a study plans by. A pair is the mean and the standard deviation of a log variance.

    Attributes
    ----------
    length, length_sd
        A length scale's median over √inputs, and the standard deviation of its logarithm.
    input_warp_sd, target_warp_sd
        More would straighten a power law sooner, and mistake chance for one too.
    variances
        Of the linear, the Gaussian and the Matérn part. The last starts small: most simulators are smooth.
    exact_noise, noise
        For a deterministic simulator, and for any other.
    max_steps, few_rows
        Of each search for the parameters, and the rows below which there is a second one.
    """

    length: float = 0.4
    length_sd: float = 1.2
    input_warp_sd: float = 0.8
    target_warp_sd: float = 2.0
    variances: tuple[tuple[float, float], ...] = ((-1, 2), (0, 2), (-3, 4))
    exact_noise: tuple[float, float] = (-16, 4)
    noise: tuple[float, float] = (-4, 3)
    max_steps: int = 60
    few_rows: int = 80


KRIGING = KrigingTuning()


class Ladder(NamedTuple):
    """A setting's possible values, in ascending `steps`, and the one that a search tries `first`."""

    steps: tuple[float, ...]
    first: float

    @classmethod
    def fixed(cls, value: float) -> "Ladder":
        """Return the ladder of a setting that has only this value."""
        return cls((value,), value)

    def above_and_below_first(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Return the other steps, in the order in which a walk from the first one meets them."""
        n = self.steps.index(self.first)
        return self.steps[n + 1 :], self.steps[:n][::-1]


class LayeredTuning(NamedTuple):
    """Those of the paper's networks.

    Attributes
    ----------
    frequency
        Of a sum of sines at its start. Low ones suit many inputs, and high ones local detail in few.
    l2, sine_l2
        The penalty on the weights, and on a sum of sines, whose weights are on another scale.
    anchor, anchor_points
        The weight and the number of the anchor's rows. More weight makes low orders sound, and the fit stiff.
    low_order_power, max_low_order_error, rows_for_terms
        How the mean squared errors at orders 1 and 2 count in the choice of those: their power as factors,
        and a limit relative to a constant's. And the rows that measure them.
    max_member_ratio
        A start whose validation RMSE is more than this many times the best one's is not averaged.
    teacher_points, teacher_weight
        The number of a teacher's rows, and their weight relative to the real ones.
    warm_up_share
        The steps that are first taken without the user's penalty, as a share of `max_steps`.
    refit_share
        The steps that the fit to all rows takes, as a share of those that its warm start took.
    """

    frequency: Ladder = Ladder((2, 5, 12, 24, 48), 12)
    l2: Ladder = Ladder((0, 1e-8, 1e-7, 1e-6, 1e-5), 1e-7)
    sine_l2: Ladder = Ladder((0, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1), 1e-4)
    anchor: Ladder = Ladder((0, 1e-4, 0.001, 0.005, 0.02, 0.1, 0.5), 0.02)
    anchor_points: int = 500
    low_order_power: float = 0.3
    max_low_order_error: float = 1.1
    rows_for_terms: int = 500
    max_member_ratio: float = 1.5
    teacher_points: int = 3000
    teacher_weight: float = 0.5
    warm_up_share: float = 0.25
    refit_share: float = 0.25


LAYERED = LayeredTuning()
