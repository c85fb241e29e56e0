"""Tables with nothing wrong, of many shapes."""

import numpy as np
import pandas as pd


def clean_table(rng: np.random.Generator, n_rows: int, signal: float) -> tuple[pd.DataFrame, pd.Series]:
    """Draw inputs and a target, of whose variance the inputs explain the share `signal`.

    Some tables have an id, dates, cells or targets that are empty at random, or noise that is skewed,
    heavy-tailed or uneven.
    """
    n_inputs = rng.integers(2, 9)
    z = rng.normal(size=(n_rows, n_inputs)) + rng.choice([0, 0.7]) * rng.normal(size=(n_rows, 1))
    table = pd.DataFrame({f"x{k}": _as_recorded(rng, values) for k, values in enumerate(z.T)})
    f = np.tanh(z[:, 0]) + rng.normal(0, 0.5, n_inputs) @ z.T + rng.choice([0, 0.5]) * z[:, 0] * z[:, 1]
    f = (f - f.mean()) / f.std()
    noises = rng.normal(size=n_rows), rng.standard_t(4, n_rows), rng.gamma(2, size=n_rows) - 2
    noise = noises[rng.integers(3)] * (np.exp(0.3 * f) if rng.random() < 0.3 else 1)
    y = pd.Series(signal**0.5 * f + (1 - signal) ** 0.5 * noise / noise.std())
    if rng.random() < 0.3:
        table = table.mask(rng.random(table.shape) < 0.05)
    if rng.random() < 0.3:
        table["id"] = np.arange(n_rows)
        table["date"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(n_rows) // 6, "D")
    return table, y.mask(rng.random(n_rows) < rng.choice([0, 0, 0.1]) * (n_rows > 40))


def _as_recorded(rng: np.random.Generator, z: np.ndarray) -> np.ndarray:
    """A standard normal input, as people might have recorded it."""
    level = np.digitize(z, [-0.8, 0, 0.8])
    category = np.array(list("pqrs"))[level]
    forms = (z, z, (20 + 3 * z).round(1), np.exp(z), (40 + 10 * z).round(), level, category)
    return forms[rng.integers(len(forms))]
