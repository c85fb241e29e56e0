"""Neural-ANOVA: main effects, interactions and Sobol indices from a network whose integrals are exact.

The public interface has six names. The modules under `nanova` are internal.

NeuralANOVA, NeuralANOVAClassifier
    scikit-learn estimators that explain their own predictions.
load
    Open a saved model.
decompose
    Explain a function, or another library's model.
design
    Plan the first runs of a simulator or an experiment.
run
    Make a whole study of a simulator.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nanova.estimator import NeuralANOVA, NeuralANOVAClassifier, decompose, design, load, run

__all__ = ["NeuralANOVA", "NeuralANOVAClassifier", "decompose", "design", "load", "run"]
__version__: str


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line does not wait for scikit-learn."""
    if name == "__version__":
        return import_module("importlib.metadata").version("nanova")
    if name not in __all__:
        raise AttributeError(f"module 'nanova' has no attribute {name!r}")
    return getattr(import_module("nanova.estimator"), name)
