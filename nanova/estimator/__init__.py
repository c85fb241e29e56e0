"""The library's public interface: two scikit-learn estimators, and two other ways to get a fitted one."""

from nanova.estimator.classifier import NeuralANOVAClassifier
from nanova.estimator.cloning import decompose
from nanova.estimator.loading import load
from nanova.estimator.old_pickles import provide_stand_ins
from nanova.estimator.regressor import NeuralANOVA

__all__ = ["NeuralANOVA", "NeuralANOVAClassifier", "decompose", "load"]

provide_stand_ins()
