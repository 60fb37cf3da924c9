import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vagus.agent.research.figures import find_figures


@pytest.mark.parametrize(
    ("claimed", "found", "same"),
    [
        ("三百五十万美元", "3.5 million dollars", True),
        ("1亿2000万", "120 million", True),
        ("$3.5m", "350万美元", True),
        ("two hundred and fifty-six", "两百五十六", True),
        ("二〇二一年", "2021", True),
        ("百分之十二点五", "12.5%", True),
        ("3月", "in March", True),
        ("2千克", "2,000 grams", True),
        ("two weeks", "14天", True),
        ("20%", "0.2004", True),
        ("3.5亿", "3.5 million", False),
        ("350", "3.5", False),
        ("1 billion", "600 million", False),
        ("15个月", "fifteen days", False),
        ("500美元", "五百元", False),
        ("5", "-5", False),
    ],
)
def test_figures_are_compared_by_value(claimed, found, same):
    [first], [second] = find_figures(claimed), find_figures(found)
    assert first.restates(second) == same


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text("0159.,-% $k一两十千万亿点克年٣", max_size=20))
def test_every_figure_restates_itself(text):
    assert all(figure.restates(figure) for figure in find_figures(text))
