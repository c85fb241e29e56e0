"""Figures 2 to 4 of the paper, and a comparison of the optimizers."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nanova.experiments.paper.jobs import PaperResults
from nanova.experiments.paper.tables import MODELS
from nanova.reporting.figures.canvas import PALETTE, create_panels
from nanova.reporting.figures.effects import draw_main_effects, draw_pairs
from nanova.reporting.figures.indices import draw_input_indices, draw_term_indices

PaperFigure = tuple[str, pd.DataFrame, Figure]  # Its name, the numbers that it shows, and the figure.

# The columns of Figure 4, each with its study, the setting that varies, and the rows that measure the error.
_ABLATIONS = [("widths", "width", "train"), ("widths", "width", "test"), ("noise", "noise", "test")]


def draw_paper_figures(results: PaperResults, label: str) -> Iterator[PaperFigure]:
    """Draw Figures 2 and 3 and the optimizers, unless all runs of one failed. `label` opens each title."""
    jobs = results.where(study="indices")
    if jobs.read_figure_data("pairs"):
        yield _draw_effects("figure2", jobs, f"{label}Figure 2. Ishigami, {_describe_budget(jobs)}")
    jobs = results.where(study="accuracy", dataset="airfoil", model="mixed")
    if jobs.read_figure_data("pairs"):
        yield _draw_effects("figure3", jobs, f"{label}Figure 3. Airfoil, in dB, {_describe_budget(jobs)}")
    jobs = results.where(study="optimizers")
    if jobs.read_figure_data("learning_curve"):
        yield _draw_optimizers(jobs, f"{label}Ishigami, one line per seed")


def draw_ablation_figures(results: PaperResults, label: str) -> Iterator[PaperFigure]:
    """Draw Figure 4: the error against width and noise, for each activation. `label` opens its title."""
    jobs = results.where(study="widths")
    n_seeds = jobs.overview.seed.nunique()
    seeds = "one seed" if n_seeds == 1 else f"mean ± standard error over {n_seeds} seeds"
    title = f"{label}Figure 4. Piston, {_describe_budget(jobs)}, {seeds}"
    panels = [(model, *ablation) for model in ("mixed", "mlp") for ablation in _ABLATIONS]
    figure, axes = create_panels(len(panels), len(_ABLATIONS), title)
    figure.set_size_inches(11.5, 7)
    data = []
    for ax, (model, study, setting, split) in zip(axes, panels, strict=True):
        points = _tabulate_ablation(results.where(study=study, model=model), setting, split)
        data.append(points)
        _draw_ablation(ax, points, setting)
        ax.set(title=f"{MODELS[model]}, {split} RMSE")
        ax.sharey(axes[0])
    axes[0].autoscale(axis="y")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    yield "figure4", pd.concat(data), figure


def _describe_budget(jobs: PaperResults) -> str:
    first = jobs.overview.iloc[0]
    return f"trained by {first.optimizer} for up to {first.max_steps:,} steps"


def _draw_effects(name: str, jobs: PaperResults, title: str) -> PaperFigure:
    """Draw the first seed's main effects, pairs and indices."""
    effects, pairs, shares = (jobs.read_figure_data(kind)[0] for kind in ("main_effects", "pairs", "indices"))
    is_ishigami = name == "figure2"
    if is_ishigami:  # Only X1, X2 and the strongest pair have an effect.
        effects = effects[effects.input != "X3"]
        pairs = pairs[pairs.term == pairs.term[0]]
    n_effects = effects.input.nunique()
    figure, axes = create_panels(n_effects + pairs.term.nunique() + 1, 4 if is_ishigami else 5, title)
    draw_main_effects(axes[:n_effects], effects)
    draw_pairs(axes[n_effects:-1], pairs)
    draw_indices = draw_term_indices if n_effects < 3 else draw_input_indices
    draw_indices(axes[-1], shares)
    data = pd.concat({"main effect": effects, "pair": pairs, "indices": shares}, names=["panel"])
    return name, data.reset_index("panel"), figure


def _draw_optimizers(jobs: PaperResults, title: str) -> PaperFigure:
    figure, (ax,) = create_panels(1, title=title)
    figure.set_size_inches(7, 4)
    data = []
    for optimizer, colour in zip(jobs.overview.optimizer.unique(), PALETTE, strict=False):
        chosen = jobs.where(optimizer=optimizer)
        seeds = chosen.values("runs", "seed")
        for seed, history in zip(seeds, chosen.read_figure_data("learning_curve"), strict=True):
            legend = optimizer if seed == seeds[0] else None
            ax.semilogy(history.seconds, history.test_rmse, color=colour, label=legend)
            data.append(history.assign(optimizer=optimizer, seed=int(seed)))
    ax.set(xlabel="seconds of training", ylabel="test RMSE of the weights kept so far")
    ax.legend(frameon=False)
    return "optimizers", pd.concat(data)[["optimizer", "seed", "step", "seconds", "test_rmse"]], figure


def _tabulate_ablation(jobs: PaperResults, setting: str, split: str) -> pd.DataFrame:
    """Average the error over the seeds, for each activation and each value of the setting."""
    keys = ["study", "model", "activation", "width", "noise"]
    points = []
    for point in jobs.overview.drop_duplicates(["activation", setting])[keys].to_dict("records"):
        chosen = jobs.where(**point)
        errors = chosen.values("rmse", "rmse", split=split, max_order="all")
        counts = {"n_seeds": len(errors), "n_planned": len(chosen.jobs)}
        points.append(point | {"split": split, "rmse": errors.mean(), "rmse_se": errors.sem(), **counts})
    return pd.DataFrame(points)


def _draw_ablation(ax: Axes, points: pd.DataFrame, setting: str) -> None:
    """A cross marks a point that lacks some of its seeds."""
    for (activation, line), colour in zip(points.groupby("activation", sort=False), PALETTE, strict=False):
        ax.errorbar(line[setting], line.rmse, line.rmse_se, color=colour, marker=".", label=activation)
        incomplete = line[line.n_seeds < line.n_planned]
        ax.plot(incomplete[setting], incomplete.rmse, "x", color=colour, markersize=9)
    ax.set(yscale="log")
    if setting == "noise":
        least = points.noise[points.noise > 0].min()
        ax.set_xscale("symlog", linthresh=least)  # A log scale with room for zero.
        ax.set_xlim(-least / 2, 3 * points.noise.max())
        ax.set(xlabel="noise on the training targets", xticks=[0, *points.noise.unique()[2::2]])
    else:
        ax.set(xlabel="width", xticks=points.width.unique())
