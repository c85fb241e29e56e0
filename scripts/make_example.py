"""Write the made-up tables in examples/, from formulas with noise."""

from pathlib import Path

import numpy as np
import pandas as pd

N_ROWS = 300


def bonding(seed: int = 0) -> pd.DataFrame:
    """Pull tests of glued joints."""
    rng = np.random.default_rng(seed)
    temperature, minutes = rng.uniform(20, 140, N_ROWS).round(), rng.uniform(5, 120, N_ROWS).round()
    gap, humidity = rng.uniform(0.05, 1, N_ROWS).round(2), rng.uniform(20, 80, N_ROWS).round()
    adhesive, primer = rng.choice(["acrylic", "epoxy", "urethane"], N_ROWS), rng.random(N_ROWS) < 0.5

    cure = 1 - np.exp(-minutes / 60 * 2 ** ((temperature - 60) / 30))
    cured_strength = pd.Series(adhesive).map({"acrylic": 20, "epoxy": 30, "urethane": 14})
    strength = 3 + cure * cured_strength * (1.15 - 0.4 * gap) + 3 * primer + rng.normal(0, 0.7, N_ROWS)

    table = {
        "Run": range(1, N_ROWS + 1),
        "Temperature (°C)": temperature.astype(int),
        "Cure time (min)": minutes.astype(int),
        "Gap (mm)": gap,
        "Humidity (%)": humidity.astype(int),  # It has no effect.
        "Adhesive": adhesive,
        "Primer": primer,
        "Strength (MPa)": strength.round(2),
    }
    return pd.DataFrame(table)


def bonding_later() -> pd.DataFrame:
    """More such tests, after the thermometer has begun to read a fifth too high."""
    table = bonding(1)[:200]
    readings = (1.2 * table["Temperature (°C)"]).round().astype(int)
    return table.assign(**{"Run": table.Run + N_ROWS, "Temperature (°C)": readings})


def casting() -> pd.DataFrame:
    """Castings: an amount, a count, pass or fail, and a cooling curve."""
    rng = np.random.default_rng(0)
    melt, mould = rng.uniform(660, 760, N_ROWS).round(), rng.uniform(150, 350, N_ROWS).round()
    wall, pressure = rng.uniform(3, 12, N_ROWS).round(1), rng.uniform(20, 80, N_ROWS).round()
    table = {
        "Melt": melt.astype(int),
        "Mould": mould.astype(int),
        "Wall": wall,
        "Pressure": pressure.astype(int),
    }
    results = {
        "Hardness": (70 + 90 / wall * (1.5 - mould / 350) + rng.normal(0, 1, N_ROWS)).round(1),
        "Pores": rng.poisson(np.exp(2 + (melt - 710) / 50 - (pressure - 50) / 20)),
        "Result": np.where(
            rng.logistic(size=N_ROWS) < (mould - 220) / 25 + 2 * np.log(wall / 6), "pass", "fail"
        ),
    }
    cooling = {
        f"T_{seconds}": mould + (melt - mould) * np.exp(-seconds * (0.3 + pressure / 200) / wall)
        for seconds in range(0, 60, 4)
    }
    return pd.DataFrame(table | results | {name: values.round(1) for name, values in cooling.items()})


def main() -> None:
    """Write each table under its function's name."""
    for make in (bonding, bonding_later, casting):
        path = Path(__file__).parents[1] / "examples" / f"{make.__name__}.csv"
        make().to_csv(path, index=False, lineterminator="\n")


if __name__ == "__main__":
    main()
