"""The algebra of a formula's right side, as in R's `terms()` and lme4's `findbars()`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import or_

from auglm.formula.factors import FACTOR_FUNCTIONS
from auglm.formula.limits import MAX_COLUMNS, MAX_GROUP_BLOCKS
from auglm.formula.relations import Relation, read_relation
from auglm.formula.tree import (
    Call,
    Constant,
    Dot,
    Name,
    Node,
    Operation,
    Parentheses,
    Prefix,
    children,
    label,
    unwrapped,
)

type Interaction = tuple[Node, ...]
"""The variables that are multiplied, in the order of their first mention."""

TERM_OPERATORS = frozenset({"+", "-", "*", "/", ":", "%in%", "**"})
BASES: dict[str, type] = {}
"""The `Basis` of each term that is written as a call. A term's own file registers it."""
_MAX_PRODUCTS = 1_000_000


@dataclass(frozen=True)
class TermList:
    """The terms of one matrix, the lower orders first."""

    intercept: bool
    terms: tuple[Interaction, ...]
    mentioned: tuple[Node, ...] = ()
    """The variables in the order of their first mention, removed ones included."""

    def variables(self) -> list[Node]:
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    def __str__(self) -> str:
        written = [":".join(map(_operand, term)) for term in self.terms]
        rank = {variable: i for i, variable in enumerate(self.variables())}
        if any(rank[a] > rank[b] for term in self.terms for a, b in pairwise(term)):
            # Subtracting variables from nothing only fixes their order, which labels and codings depend on.
            written.insert(0, f"-({' + '.join(_operand(v) for v in self.mentioned if v in rank)})")
        return " + ".join(written if self.intercept and written else [str(int(self.intercept)), *written])


@dataclass(frozen=True)
class CovarianceBlock:
    """`(effects | factor)`: one block of correlated group effects."""

    effects: TermList
    factor: Interaction
    relation: Relation | None = None

    def __str__(self) -> str:
        return f"({self.effects} | {self.relation.call if self.relation else ':'.join(map(_operand, self.factor))})"


@dataclass(frozen=True)
class RightSide:
    """A right side with `*`, `/`, `^`, `.` and `||` written out."""

    fixed: TermList
    offsets: tuple[Call, ...]
    bars: tuple[CovarianceBlock, ...]
    penalised: tuple[Call, ...]

    def predictors(self) -> list[Node]:
        """The variables of the fixed and the penalised terms."""
        return [*self.fixed.variables(), *(argument for call in self.penalised for argument in children(call))]

    def slopes(self) -> list[Node]:
        return [variable for bar in self.bars for variable in bar.effects.variables()]

    def factors(self) -> list[Node]:
        return [variable for bar in self.bars for variable in bar.factor]

    def variables(self) -> list[Node]:
        return [*self.predictors(), *self.offsets, *self.slopes(), *self.factors()]

    def __str__(self) -> str:
        return " + ".join(map(str, [self.fixed, *self.penalised, *self.offsets, *self.bars]))


def term_label(term: Interaction) -> str:
    """`x:species`."""
    return ":".join(map(label, term))


def expand(node: Node, dot: Sequence[str]) -> RightSide:
    """Write out a right side; `dot` holds the columns that `.` stands for."""
    expansion = _Expansion(dot, _Budget())
    fixed = expansion.terms(node, top=True)
    return RightSide(fixed, tuple(expansion.offsets), tuple(expansion.bars), tuple(expansion.penalised))


def misplaced(call: Call) -> str:
    return (
        f"{call} can only be added to a formula with '+'. It cannot be subtracted, be part of an interaction, or stand "
        "inside a group term or a function."
    )


def _operand(variable: Node) -> str:
    return f"({variable})" if isinstance(variable, Operation | Prefix) else str(variable)


def _too_many_terms() -> ValueError:
    return ValueError(f"The formula expands to too many terms: the limit is {MAX_COLUMNS:,}. Use fewer interactions.")


@dataclass
class _Budget:
    """The work left for one formula, so that no text can keep the expansion busy."""

    products: int = _MAX_PRODUCTS

    def spend(self, products: int) -> None:
        self.products -= products
        if self.products < 0:
            raise _too_many_terms()


type _Set = dict[int, None]
"""An ordered set of terms, each an integer with a bit for every variable."""


class _Expansion:
    def __init__(self, dot: Sequence[str], budget: _Budget) -> None:
        self.dot, self.budget = dot, budget
        self.bits: dict[Node, int] = {}
        self.intercept, self.adding = True, True
        self.offsets: dict[Call, None] = {}
        self.penalised: dict[Call, None] = {}
        self.bars: list[CovarianceBlock] = []

    def terms(self, node: Node, top: bool = False) -> TermList:
        masks = sorted(self.encode(node, top), key=int.bit_count)
        self.budget.spend(sum(map(int.bit_count, masks)))
        variables = tuple(self.bits)
        return TermList(
            self.intercept, tuple(tuple(variables[i] for i in _set_bits(mask)) for mask in masks), variables
        )

    def encode(self, node: Node, top: bool = False) -> _Set:
        """The node's terms. `top` says that it is a plain summand, as offsets and group terms must be."""
        match node:
            case Parentheses(inner) | Prefix("+", inner):
                return self.encode(inner, top)
            case Prefix("-", inner):
                return self.apply("-", {}, inner, top)
            case Constant(value):
                if isinstance(value, str | bool) or value not in (0, 1):
                    raise ValueError(
                        f"{node} cannot be a term. Put arithmetic inside I(), as in I(2 * x), "
                        "and a column with an unusual name in backticks."
                    )
                self.intercept = bool(value) == self.adding
                return {}
            case Dot():
                self.budget.spend(len(self.dot))
                return dict.fromkeys(self.bit(Name(column)) for column in self.dot)
            case Call(function) if function in BASES:
                if not top:
                    raise ValueError(misplaced(node))
                self.penalised[node] = None
                return {}
            case Call("offset") | Operation(["|" | "||", *_]):
                if not top:
                    raise ValueError(
                        f"{_operand(node)} can only be added to a formula with '+'. It cannot be subtracted, "
                        "be part of an interaction, or stand inside a group term."
                    )
                if isinstance(node, Call):
                    self.offsets[node] = None
                else:
                    self.add_bars(node)
                return {}
            case Operation(operators, [first, *_]) if TERM_OPERATORS.issuperset(operators):
                terms = self.encode(first, top and operators[0] in "+-")
                for operator, operand in node.steps():
                    terms = self.apply(operator, terms, operand, top)
                    if len(terms) > MAX_COLUMNS:
                        raise _too_many_terms()
                return terms
            case Operation(operators) if not TERM_OPERATORS.isdisjoint(operators):
                raise ValueError(f"{node} mixes arithmetic with the operators of a formula. Put arithmetic inside I().")
        return {self.bit(node): None}

    def bit(self, variable: Node) -> int:
        if len(self.bits) > 2 * MAX_COLUMNS:
            raise _too_many_terms()
        return self.bits.setdefault(variable, 1 << len(self.bits))

    def apply(self, operator: str, left: _Set, operand: Node, top: bool) -> _Set:
        if operator == "**":
            return self.power(left, operand)
        if operator == "-":
            self.adding = not self.adding
            for term in self.encode(operand):
                left.pop(term, None)
            self.adding = not self.adding
            return left
        right = self.encode(operand, top and operator == "+")
        if operator == "+":
            left.update(right)
            return left
        if operator == "*":
            return left | right | self.products(left, right)
        if operator == "/":
            self.budget.spend(len(left))
            return left | self.products([reduce(or_, left, 0)], right)
        return self.products(left, [reduce(or_, right, 0)] if operator == "%in%" else right)

    def products(self, left: _Set | list[int], right: _Set | list[int]) -> _Set:
        self.budget.spend((len(left) + 1) * (len(right) + 1))
        return dict.fromkeys(a | b for a in left for b in right)

    def power(self, base: _Set, exponent: Node) -> _Set:
        match unwrapped(exponent):
            case Constant(float(order)) if order >= 1 and order.is_integer():
                terms = base
                for _ in range(min(int(order), len(base) + 1) - 1):
                    terms = self.products(base, terms)
                return terms
        raise ValueError(
            f"The power {exponent} is not an order of interaction, as in (a + b)^2. Put arithmetic inside I()."
        )

    def add_bars(self, node: Operation) -> None:
        if len(node.operators) > 1:
            raise ValueError(
                f"({node}) has more than one bar. Give each group term its own parentheses. Effects in different "
                "formulas cannot be correlated, so write brms's (x | p | g) as (x | g)."
            )
        effects = _Expansion(self.dot, self.budget).terms(node.operands[0])
        factors = _Expansion((), self.budget).terms(node.operands[1]).terms
        if not factors:
            raise ValueError(f"({node}) needs a grouping column after the bar, as in (1 | g).")
        if not effects.intercept and not effects.terms:
            raise ValueError(f"({node}) has no effects before the bar. For a varying intercept, write (1 | g).")
        blocks = [effects]
        if node.operators == ("||",):
            blocks = [TermList(True, ())] * effects.intercept + [TermList(False, (term,)) for term in effects.terms]
        if len(self.bars) + len(factors) * len(blocks) > MAX_GROUP_BLOCKS:
            raise ValueError(f"The formula has too many blocks of group effects: the limit is {MAX_GROUP_BLOCKS}.")
        for variables, relation in map(read_relation, factors):
            self.bars += [CovarianceBlock(block, _plain_factors(variables), relation) for block in blocks]


def _plain_factors(variables: Iterable[Node]) -> Interaction:
    """After a bar everything is a factor, so `C(g)` is `g`."""
    plain: dict[Node, None] = {}
    for variable in variables:
        while isinstance(variable, Call) and variable.function in FACTOR_FUNCTIONS:
            if len(variable.arguments) != 1 or variable.keywords or not isinstance(variable.arguments[0], Name | Call):
                break
            variable = variable.arguments[0]
        plain[variable] = None
    return tuple(plain)


def _set_bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest
