"""Does the sums in the embedded model's thoughts, which it would get wrong by itself."""

import ast
import operator
import re
from collections.abc import Callable
from decimal import Decimal

_MAX_DECIMALS = 4
_OPERATIONS: dict[type[ast.operator], Callable[[Decimal, Decimal], Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_TERM = r"\(*-?[$€£¥]?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?%?\)*"
# A minus needs its spaces, or a date would be a sum.
_SUM = re.compile(rf"{_TERM}(?:(?: ?[+*/×÷] ?| [-x] ){_TERM})+(?= ?=$)")
# What comes before a sum if that is only the end of a longer formula, such as "x + 2 * 3".
_FORMULA = re.compile(r"([A-Za-z\d_]|\d[.,]|[-+*/×÷^] ?| x )$")
_IN_PYTHON = str.maketrans("×x÷", "**/", "$€£¥,")


def result_of(thought: str) -> str | None:
    """Return the value of the sum that `thought` ends with, as in "I see 3 * 70 =", if any."""
    found = _SUM.search(thought)
    if not found or _FORMULA.search(thought, 0, found.start()):
        return None
    text = re.sub(r"([\d.]+)%", r"(\1 / 100)", found[0].translate(_IN_PYTHON))
    text = text.removeprefix("(" * (text.count("(") - text.count(")")))
    try:
        value = _evaluate(ast.parse(text, mode="eval").body, text)
    except (SyntaxError, ArithmeticError):
        return None
    places = _MAX_DECIMALS - min(0, value.adjusted())
    return f"{value:.{places}f}".rstrip("0").removesuffix(".")


def _evaluate(node: ast.expr, text: str) -> Decimal:
    if isinstance(node, ast.BinOp):
        return _OPERATIONS[type(node.op)](_evaluate(node.left, text), _evaluate(node.right, text))
    if isinstance(node, ast.UnaryOp):
        return -_evaluate(node.operand, text)
    return Decimal(text[node.col_offset : node.end_col_offset])
