"""The names of terms."""

from nanova.anova.naming import split_term_name, term_name


def test_awkward_names_stay_unambiguous():
    names = ["a:b", "rest", r"$\cost_1$"]
    assert term_name((0, 1, 2), names) == r"`a:b`:`rest`:$\cost_1$"
    odd = [*names, "`a", "b`:`"]
    assert split_term_name(term_name(range(5), odd)) == odd
