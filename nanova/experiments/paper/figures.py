"""Figures 2 to 4, and the comparison of optimizers. Each comes with the numbers that it shows."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nanova.experiments.paper.jobs import PaperResults
from nanova.experiments.paper.tables import MODELS
from nanova.io.files import to_csv
from nanova.reporting.figures.canvas import PALETTE, create_panels, render
from nanova.reporting.figures.effects import draw_main_effects, draw_pairs
from nanova.reporting.figures.indices import draw_input_indices, draw_term_indices

Drawn = tuple[str, pd.DataFrame, Figure]


def figure_files(drawn: Iterator[Drawn]) -> dict[str, bytes]:
    files = {}
    for name, data, figure in drawn:
        files[f"{name}.csv"] = to_csv(data)
        files |= {f"{name}.{suffix}": render(figure, suffix) for suffix in ("png", "pdf")}
    return files


def paper_figures(measured: PaperResults, label: str) -> Iterator[Drawn]:
    """A figure whose runs all failed is left out."""
    if (jobs := measured.of(study="indices")).figure_data("pairs"):
        curves, surfaces, shares = _first_seed(jobs)
        curves, surfaces = curves[curves.input != "X3"], surfaces[surfaces.term == surfaces.term[0]]
        yield "figure2", *_effects(curves, surfaces, shares, 4, f"{label}Figure 2. Ishigami, {_budget(jobs)}")
    if (jobs := measured.of(study="accuracy", dataset="airfoil", model="mixed")).figure_data("pairs"):
        yield "figure3", *_effects(*_first_seed(jobs), 5, f"{label}Figure 3. Airfoil, in dB, {_budget(jobs)}")
    if (jobs := measured.of(study="optimizers")).figure_data("learning_curve"):
        yield "optimizers", *_optimizers(jobs, f"{label}Ishigami, one line per seed")


def draw_ablation_figures(measured: PaperResults, label: str) -> Iterator[Drawn]:
    jobs = measured.of(study="widths")
    seeds = jobs.planned.seed.nunique()
    spread = "one seed" if seeds == 1 else f"mean ± standard error over {seeds} seeds"
    figure, axes = create_panels(6, columns=3, title=f"{label}Figure 4. Piston, {_budget(jobs)}, {spread}")
    figure.set_size_inches(11.5, 7)
    columns = [("widths", "width", "train"), ("widths", "width", "test"), ("noise", "noise", "test")]
    cases = [(model, *column) for model in ("mixed", "mlp") for column in columns]
    data = []
    for ax, (model, study, setting, split) in zip(axes, cases, strict=True):
        data.append(points := _ablation_points(measured.of(study=study, model=model), setting, split))
        _draw_ablation(ax, points, setting)
        ax.set(title=f"{MODELS[model]}, {split} RMSE")
        ax.sharey(axes[0])
    axes[0].autoscale(axis="y")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    yield "figure4", pd.concat(data), figure


def _budget(jobs: PaperResults) -> str:
    first = jobs.planned.iloc[0]
    return f"trained by {first.optimizer} for up to {first.max_steps:,} steps"


def _first_seed(jobs: PaperResults) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    curves, surfaces, shares = (jobs.figure_data(name)[0] for name in ("main_effects", "pairs", "indices"))
    return curves, surfaces, shares


def _effects(
    curves: pd.DataFrame, surfaces: pd.DataFrame, shares: pd.DataFrame, columns: int, title: str
) -> tuple[pd.DataFrame, Figure]:
    n_curves = curves.input.nunique()
    figure, (*axes, last) = create_panels(n_curves + surfaces.term.nunique() + 1, columns, title)
    draw_main_effects(axes[:n_curves], curves)
    draw_pairs(axes[n_curves:], surfaces)
    (draw_term_indices if n_curves < 3 else draw_input_indices)(last, shares)
    parts = {"main effect": curves, "pair": surfaces, "indices": shares}
    return pd.concat(parts, names=["panel"]).reset_index("panel"), figure


def _optimizers(jobs: PaperResults, title: str) -> tuple[pd.DataFrame, Figure]:
    figure, (ax,) = create_panels(1, title=title)
    figure.set_size_inches(7, 4)
    data = []
    for name, colour in zip(jobs.planned.optimizer.unique(), PALETTE, strict=False):
        chosen = jobs.of(optimizer=name)
        for n, (seed, curve) in enumerate(
            zip(chosen.values("runs", "seed"), chosen.figure_data("learning_curve"), strict=True)
        ):
            ax.semilogy(curve.seconds, curve.test_rmse, color=colour, label=None if n else name)
            data.append(curve.assign(optimizer=name, seed=int(seed)))
    ax.set(xlabel="seconds of training", ylabel="test RMSE of the weights kept so far")
    ax.legend(frameon=False)
    return pd.concat(data)[["optimizer", "seed", "step", "seconds", "test_rmse"]], figure


def _ablation_points(jobs: PaperResults, setting: str, split: str) -> pd.DataFrame:
    keys = ["study", "model", "activation", "width", "noise"]
    points = []
    for point in jobs.planned.drop_duplicates(["activation", setting])[keys].to_dict("records"):
        errors = (chosen := jobs.of(**point)).values("rmse", "rmse", split=split, max_order="all")
        counts = {"n_seeds": len(errors), "n_planned": len(chosen.jobs)}
        points.append(point | {"split": split, "rmse": errors.mean(), "rmse_se": errors.sem(), **counts})
    return pd.DataFrame(points)


def _draw_ablation(ax: Axes, points: pd.DataFrame, setting: str) -> None:
    """A cross marks a point that lacks some of its seeds."""
    for (activation, line), colour in zip(points.groupby("activation", sort=False), PALETTE, strict=False):
        ax.errorbar(line[setting], line.rmse, line.rmse_se, color=colour, marker=".", label=activation)
        partial = line[line.n_seeds < line.n_planned]
        ax.plot(partial[setting], partial.rmse, "x", color=colour, markersize=9)
    ax.set(yscale="log")
    if setting == "noise":
        least = points.noise[points.noise > 0].min()
        ax.set_xscale("symlog", linthresh=least)
        ax.set_xlim(-least / 2, 3 * points.noise.max())
        ax.set_xticks([0, *points.noise.unique()[2::2]])
        ax.set(xlabel="noise on the training targets")
    else:
        ax.set(xlabel="width", xticks=points.width.unique())
