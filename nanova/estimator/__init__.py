"""The library's public interface: two scikit-learn estimators, other ways to get one, and designs."""

from nanova.estimator.asking import design
from nanova.estimator.classifier import NeuralANOVAClassifier
from nanova.estimator.cloning import decompose
from nanova.estimator.loading import load
from nanova.estimator.regressor import NeuralANOVA
from nanova.storage.old_pickles import provide_stand_ins

__all__ = ["NeuralANOVA", "NeuralANOVAClassifier", "decompose", "design", "load"]

provide_stand_ins()
