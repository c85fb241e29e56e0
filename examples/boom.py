"""A made-up solver for a crane's boom: a tube, 2 m long, with a load at its tip.

    python examples/boom.py DIAMETER THICKNESS MATERIAL LOAD [MESH]

takes mm and kN, and prints the mass in kg and the highest stress in MPa. Its mesh collapses if the wall is
thin beside the diameter. A coarse mesh misses part of the stress.
"""

import math
import sys

LENGTH = 2000
DENSITY = {"steel": 7850e-9, "titanium": 4500e-9}
NOTCH_FACTOR = {"steel": 1.0, "titanium": 1.9}


def solve(
    diameter: float, thickness: float, material: str, load: float, mesh: str = "fine"
) -> dict[str, float]:
    """Return the mass and the stress."""
    if diameter / thickness > 48:
        raise ArithmeticError("the mesh has collapsed")
    inner = diameter - 2 * thickness
    modulus = math.pi * (diameter**4 - inner**4) / (32 * diameter)
    stress = NOTCH_FACTOR[material] * 1000 * load * LENGTH / modulus
    return {
        "mass": DENSITY[material] * LENGTH * math.pi * (diameter**2 - inner**2) / 4,
        "stress": stress * (1 if mesh == "fine" else 0.8 + 0.01 * thickness),
    }


if __name__ == "__main__":
    if len(sys.argv) not in (5, 6):
        sys.exit(__doc__)
    diameter, thickness, material, load, *mesh = sys.argv[1:]
    for name, value in solve(float(diameter), float(thickness), material, float(load), *mesh).items():
        print(f"{name}={value}")
