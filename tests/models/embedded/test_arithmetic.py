from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vagus.models.embedded.arithmetic import result_of

quick = settings(max_examples=100, derandomize=True, deadline=None)


@pytest.mark.parametrize(
    ("thought", "result"),
    [
        ('I see "70 a night". So 37 * 134 =', "4958"),
        ("So 96,400 - 67,637 =", "28763"),
        ("So (19 + 23 + 27 + 18 + 26) / 5 =", "22.6"),
        ("So $0.10 + $0.20 =", "0.3"),
        ("合计37×134=", "4958"),
        ("So 200 x 15% =", "30"),
        ("So 2 / 3 =", "0.66667"),
        ("So 1 / 80000 =", "0.0000125"),
        ("So 5 - 5 =", "0"),
        ("So 50 * 2 =", "100"),
        ("So -4 + 1 =", "-3"),
        ("So 2 + 3 = 5, and the rest (9 - 5 =", "4"),
    ],
)
def test_a_sum_gets_its_value(thought, result):
    assert result_of(thought) == result


@pytest.mark.parametrize(
    "thought",
    [
        "WHERE day =",
        "port 8080 =",
        "On 2024-01-03 =",
        "So n + 2 * 3 =",
        "So 2^3 + 1 =",
        "So sqrt(4) + 2 =",
        "So 3,5 + 1 =",
        "So 1 / 0 =",
        "So 2 + 3) =",
    ],
)
def test_anything_else_is_left_to_the_model(thought):
    assert result_of(thought) is None


@quick
@given(st.lists(st.integers(0, 10**9), min_size=2, max_size=20))
def test_amounts_add_up_to_the_cent(cents):
    terms = " + ".join(f"{each // 100:,}.{each % 100:02}" for each in cents)
    assert Fraction(result_of(f"So {terms} =")) == Fraction(sum(cents), 100)


@quick
@given(st.text("0123456789.,+-*/x()%$ ٣", max_size=30))
def test_no_thought_is_an_error(text):
    result = result_of(f"So {text}=")
    assert result is None or Fraction(result) is not None
