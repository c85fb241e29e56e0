"""The library's public interface: a scikit-learn regressor, and two other ways to get a fitted one."""

from nanova.estimator.cloning import decompose
from nanova.estimator.old_pickles import provide_stand_ins
from nanova.estimator.regressor import NeuralANOVA, load

__all__ = ["NeuralANOVA", "decompose", "load"]

provide_stand_ins()
