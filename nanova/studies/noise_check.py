"""Find out whether a simulator that is taken as deterministic has noise. Its best run would then be luck.

No fit can tell noise from a kink or a jump. So if the outputs are rough, the first run is all but repeated.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from nanova.fitting.planning_model import fit_planning_model
from nanova.io import limits
from nanova.studies.study import Study

# As shares of an input's spread. The repeat is moved a little, so that no cache of results can answer it.
_NUDGE = 3e-5
_SAME_INPUT = 2e-4
# As shares of an output's standard deviation.
_ROUGH = 0.005
_SAME_OUTPUT = 0.002


def plan_repeat(study: Study, runs: pd.DataFrame, targets: Sequence[str]) -> pd.DataFrame:
    """Return the inputs of the repeat, if the targets may be noisy and no repeat has shown that."""
    runs = runs.dropna(subset=targets)
    if not targets or len(runs) < limits.MIN_ROWS or len(_repeats(study, runs)):
        return runs[study.names][:0]
    datasets = replace(study, deterministic=False).datasets(runs, targets, study.distributions)
    errors = [target.assessment.rmse for target in fit_planning_model(datasets).targets]
    if (errors < _ROUGH * runs[targets].std()).all():
        return runs[study.names][:0]
    repeat = runs[study.names][:1].copy()
    for name in np.compress(study.problem.feasible.is_continuous, study.names):
        repeat[name] += _NUDGE * (runs[name].mean() - repeat[name])
    return repeat


def noisy_outputs(study: Study, runs: pd.DataFrame, targets: Sequence[str]) -> list[str]:
    """List the targets in which a repeat of the first run differs from that."""
    runs = runs.dropna(subset=targets)
    if runs.empty:
        return []
    differences = (_repeats(study, runs)[targets] - runs[targets].iloc[0]).abs().max()
    return [name for name in targets if differences[name] > _SAME_OUTPUT * runs[name].std()]


def _repeats(study: Study, runs: pd.DataFrame) -> pd.DataFrame:
    """The later runs with the first one's inputs. Two others may be as near, on either side of a jump."""
    is_same = np.arange(len(runs)) > 0
    for name in study.names:
        x = pd.factorize(runs[name])[0] if name in study.categorical else runs[name].to_numpy(float)
        is_same &= np.abs(x - x[0]) <= _SAME_INPUT * x.std()
    return runs[is_same]
