"""The library's public interface: two scikit-learn estimators, other ways to get one, and designs.

Pickles name this package as the estimators' module, so it must keep its name.
"""

import sys

from nanova.estimator.classifier import NeuralANOVAClassifier
from nanova.estimator.loading import load
from nanova.estimator.regressor import NeuralANOVA
from nanova.estimator.simulators import decompose, design, run
from nanova.storage.old_pickles import StandInImporter

__all__ = ["NeuralANOVA", "NeuralANOVAClassifier", "decompose", "design", "load", "run"]

# A pickle names the estimator's class before any other, so this is in place in time.
sys.meta_path.append(StandInImporter())
