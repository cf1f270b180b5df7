"""The equation of a GeNIe node, such as `total=a+2*b+Normal(0,2)`, translated into statements of a .bn file."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, cast

from lark import Token, Transformer_NonRecursive, UnexpectedInput, v_args
from lark.exceptions import VisitError

from bnlang.core import Variable
from bnlang.errors import BnError, clipped, counted
from bnlang.grammar import build_parser
from bnlang.language.spelling import spell, spell_name

_REAL_DRAWS = {
    "beta": "beta(a={}, b={})",
    "exponential": "exponential(rate={})",
    "gamma": "gamma(shape={}, scale={})",
    "lognormal": "lognormal(mu={}, sigma={})",
    "normal": "normal(mean={}, sd={})",
    "triangular": "triangular(min={}, mode={}, max={})",
    "uniform": "uniform(min={}, max={})",
    "weibull": "weibull(scale={}, shape={})",
}
_WHOLE_DRAWS = {"bernoulli": "binomial(n=1, p={})", "binomial": "binomial(n={}, p={})", "poisson": "poisson(mean={})"}
_FUNCTIONS = {
    "abs": "abs({})",
    "exp": "exp({})",
    "ln": "log({})",
    "log": "(log({})/log({}))",
    "log10": "(log({})/log(10))",
    "pi": repr(math.pi),
    "pow10": "(10^({}))",
    "sqrt": "sqrt({})",
}
_TEMPLATES = _REAL_DRAWS | _WHOLE_DRAWS | _FUNCTIONS
_parser = cache(build_parser)


class _Part(NamedTuple):
    """A translated part of an equation, in brackets wherever an operator could split it."""

    text: str
    is_condition: bool = False
    function: str = ""  # the one that it is a call of
    discrete: Variable | None = None  # the parent that it names, if that has states
    label: str | None = None  # the text between its quotes

    @property
    def number(self) -> str:
        """A discrete parent stands for the index of its state."""
        if self.label is not None:
            raise BnError(f'uses "{clipped(self.label)}" other than to compare it with a discrete parent')
        if self.discrete is None:
            return self.text
        terms = (f"{index}*({self.text} = {spell(state)})" for index, state in enumerate(self.discrete.states))
        return f"({' + '.join(terms)})"

    @property
    def condition(self) -> str:
        return self.text if self.is_condition else f"({self.number} != 0)"

    @property
    def is_random(self) -> bool:
        return any(f"{name}(" in self.text for name in (*_REAL_DRAWS, *_WHOLE_DRAWS))


def statements(name: str, equation: str, parents: Mapping[str, Variable]) -> str:
    """A parent without states is another equation. The cause of an error goes on from "the equation of X"."""
    try:
        left, right = cast(list[Any], _parser("genie").parse(equation).children)
        translator = _Translator(parents)
        formula = translator.transform(right)
    except UnexpectedInput as error:
        rest = equation[error.pos_in_stream or 0 :]
        raise BnError(f"cannot be read from `{clipped(rest, 20)}` on") from None
    except VisitError as error:
        raise error.orig_exc from None
    if left != name:
        raise BnError(f"defines {clipped(left)} instead")
    child, given = spell_name(name), ", ".join(map(spell_name, translator.used))
    table = f"P({child}{' | ' * bool(given)}{given}) = {formula.text}"
    if formula.function in _REAL_DRAWS or formula.function == "bernoulli":
        return f"var {child} in {'{0, 1}' if formula.function == 'bernoulli' else 'real'}\n{table}"
    return f"{child} := {'1*' * formula.is_condition}{formula.number}"


@v_args(inline=True)
class _Translator(Transformer_NonRecursive):
    """Has a method for each rule of `grammar/genie.lark`."""

    def __init__(self, parents: Mapping[str, Variable]) -> None:
        super().__init__()
        self._parents = parents
        self.used: dict[str, None] = {}

    def number(self, token: Token) -> _Part:
        return _Part(str(token))

    def state(self, token: Token) -> _Part:
        return _Part(spell(token[1:-1]), label=token[1:-1])

    def variable(self, token: Token) -> _Part:
        if (parent := self._parents.get(token)) is None:
            raise BnError(f"names {clipped(token)}, which is not one of its parents")
        self.used[parent.name] = None
        return _Part(spell_name(parent.name), discrete=parent if parent.states else None)

    def signed(self, sign: Token, operand: _Part) -> _Part:
        return _Part(f"(-{operand.number})" if sign == "-" else operand.number)

    def power(self, base: _Part, exponent: _Part) -> _Part:
        return _Part(f"({base.number}^{exponent.number})")

    def sum(self, *items: Any) -> _Part:
        return _Part(f"({' '.join(item if isinstance(item, Token) else item.number for item in items)})")

    product = sum

    def comparison(self, left: _Part, operator: str, right: _Part) -> _Part:
        operator = operator.replace("<>", "!=")
        for one, other in ((left, right), (right, left)):
            if one.discrete and other.label is not None and operator in ("=", "!="):
                return _Part(f"({one.text} {operator} {other.text})", is_condition=True)
        return _Part(f"({left.number} {operator} {right.number})", is_condition=True)

    def choice(self, condition: _Part, then: _Part, otherwise: _Part) -> _Part:
        return _Part(f"({then.number} if {condition.condition} else {otherwise.number})")

    def call(self, token: Token, *arguments: _Part) -> _Part:
        name, count = token.lower(), len(arguments)
        if name in _TEMPLATES and count == _TEMPLATES[name].count("{}"):
            return _Part(_TEMPLATES[name].format(*(one.number for one in arguments)), function=name)
        if name == "if" and count == 3:
            return self.choice(*arguments)
        if name in ("min", "max", "sum") and count:
            return _Part(f"{name}({', '.join(one.number for one in arguments)})")
        if name in ("and", "or") and count:
            return _Part(f"({f' {name} '.join(one.condition for one in arguments)})", is_condition=True)
        if name == "choose" and count > 1:
            return self._switch(arguments[0], [_Part(str(index)) for index in range(count - 1)], arguments[1:], "0")
        if name == "switch" and count > 2:
            default = "0" if count % 2 else arguments[-1].number
            return self._switch(arguments[0], arguments[1::2], arguments[2::2], default)
        raise BnError(f"calls {clipped(token)} with {counted(count, 'argument')}, which bnlang has no function for")

    def _switch(self, selector: _Part, keys: Sequence[_Part], values: Sequence[_Part], default: str) -> _Part:
        if selector.is_random:  # each comparison would draw it again
            raise BnError("chooses by a random draw", "give that draw a node of its own")
        cases = (f"{one.number} if {self.comparison(selector, '=', key).text} else " for key, one in zip(keys, values))
        return _Part(f"({''.join(cases)}{default})")
