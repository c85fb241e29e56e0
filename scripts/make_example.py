"""Write examples/bonding.csv: made-up pull tests of glued joints, from a formula with noise."""

from pathlib import Path

import numpy as np
import pandas as pd

N_ROWS = 300


def main() -> None:
    rng = np.random.default_rng(0)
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
    path = Path(__file__).parents[1] / "examples" / "bonding.csv"
    pd.DataFrame(table).to_csv(path, index=False, lineterminator="\n")


if __name__ == "__main__":
    main()
