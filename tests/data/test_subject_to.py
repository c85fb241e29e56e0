"""The constraints that a user writes."""

import pytest

from nanova.base.errors import InputError
from nanova.data.subject_to import parse_limits
from nanova.io.names import resolve_name

NAMES = ["a", "b", "a-b", "P (bar)", "Cure time (min)", "2"]


def parse(text):
    return parse_limits(text, NAMES, lambda name: resolve_name(name, NAMES, "input"))


@pytest.mark.parametrize(
    ("text", "limits"),
    [
        ("a + 2*b <= 1", [({"a": 1, "b": 2}, 1, False)]),
        ("3 ≥ a / 4 − 0.5b + 1e0", [({"a": 0.25, "b": -0.5}, 2, False)]),
        ("a + b = 100%", [({"a": 1, "b": 1}, 1, True)]),
        ("-1 < a-b < 2", [({"a-b": -1}, 1, False), ({"a-b": 1}, 2, False)]),
        ("P (bar) >= Cure time (min)", [({"P (bar)": -1, "Cure time (min)": 1}, 0, False)]),
        ("2 * '2' <= 2", [({"2": 2}, 2, False)]),
    ],
)
def test_a_linear_constraint_gets_its_names_on_the_left(text, limits):
    assert [limit[1:] for limit in parse(text)] == limits


@pytest.mark.parametrize("text", ["P(a > 3) <= 1%", "P(a <= 3) >= 0.99", "P(6 < 2*a) < 0.01"])
def test_a_chance_constraint_is_of_its_rare_side(text):
    (limit,) = parse(text)
    assert (limit.event.factors, limit.event.bound) == ({"a": 1}, 3)
    assert limit.probability == pytest.approx(0.01)


@pytest.mark.parametrize(
    "text",
    [
        *("a", "1 <= 2", "a <= ", "c <= 1", "a * b <= 1", "1 / a <= 1", "a ** 2 <= 1", "a / 0 <= 1"),
        *("P(a > 1) <= 0", "P(a + b > 1) <= 0.1", "open('made', 'w') <= 1", "a + " * 1000 + "b <= 1", 3),
    ],
    ids=lambda text: str(text)[:20],
)
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="constraint"):
        parse([text])
