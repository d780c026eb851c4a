"""Text to tree: formulae's scanner and parser, extended to R's operators and precedence.

This is the only module that imports formulae.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from formulae import expr
from formulae.parser import ParseError, Parser
from formulae.scanner import ScanError, Scanner
from formulae.token import Token

from auglm.formula.limits import MAX_NESTING
from auglm.formula.tree import COMPARISONS, Call, Constant, Dot, Level, Name, Node, Operation, Parentheses, Prefix

type NameReader = Callable[[str, int], tuple[str, int] | None]
"""Given the text and a position, the name that starts there and where it ends, if one does."""

NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_QUOTED = re.compile(r"""(['"`])((?:\\.|(?!\1)[^\\])*+)\1""", re.DOTALL)
_TRUTH = {"True": True, "TRUE": True, "False": False, "FALSE": False}
_OPERATOR = re.compile(r"%in%|%%|%/%|%|//|\^|\|\||&&|&")
_KINDS = {"%in%": "SPECIAL", "%%": "SPECIAL", "%/%": "SPECIAL", "%": "SLASH", "//": "SLASH", "^": "STAR_STAR"}
_KINDS |= {"||": "PIPE", "&&": "AND", "&": "AND"}
_SYNONYMS = {"^": "**", "%%": "%", "%/%": "//", "&&": "&", "and": "&", "not": "!"}
_PRECEDENCE = [{"~"}, {"|", "||", "or"}, {"&", "&&", "and"}, COMPARISONS, {"+", "-"}, {"*", "/", "%", "//"}]
_PRECEDENCE += [{"%in%", "%%", "%/%"}, {":"}, {"**", "^"}]
_RANK = {operator: rank for rank, operators in enumerate(_PRECEDENCE) for operator in operators}
_SWITCHES = ("raw", "center", "scale", "intercept", "na.rm")
R_PACKAGE = re.compile(r"[A-Za-z][\w.]*:::?(?=[A-Za-z][\w.]*\s*\()")
_PYTHON_MODULE = re.compile(r"^(?:np|numpy|math|(?:scipy\.)?special)\.")


def function_name(spelling: str) -> str:
    """`log` for `np.log` and `math.log`."""
    return _PYTHON_MODULE.sub("", spelling)


def number_text(value: float) -> str:
    """The shortest text that reads back as this number: `2`, `0.001`."""
    return repr(value).removesuffix(".0")


def parse(text: str, what: str, read_name: NameReader | None = None) -> Node:
    """The tree of a formula or a claim; a syntax error points at its place in the text."""
    scanner = _Scanner(text + " ", read_name)
    try:
        tokens = scanner.scan(add_intercept=False)
    except ScanError as error:
        raise _syntax_error(what, text, scanner.start, str(error)) from None
    parser = _Parser(tokens)
    try:
        return _convert(parser.parse())
    except ParseError as error:
        raise _syntax_error(what, text, [*scanner.starts, len(text)][parser.current], str(error)) from None


@lru_cache(maxsize=64)
def parse_formula(text: str) -> tuple[Node, Node]:
    """The left and right sides of a formula."""
    match parse(text, "formula"):
        case Operation(("~",), (left, right)):
            return left, right
    raise ValueError(f"The formula {text[:200]!r} needs a response, a '~' and then the terms, as in 'y ~ x'.")


def _syntax_error(what: str, text: str, position: int, problem: str) -> ValueError:
    start = max(0, position - 60)
    excerpt = re.sub(r"\s", " ", text[start : position + 40])
    pointer = " " * (position - start) + "^"
    return ValueError(f"Cannot read the {what} at character {position + 1}. {problem}\n    {excerpt}\n    {pointer}")


class _Scanner(Scanner):
    def __init__(self, code: str, read_name: NameReader | None) -> None:
        super().__init__(code)
        self.read_name = read_name
        self.starts: list[int] = []
        self.has_tilde = False

    def add_token(self, kind: str, literal: object = None) -> None:
        if kind == "TILDE" and self.has_tilde:
            raise ScanError("There is more than one '~'.")
        self.has_tilde |= kind == "TILDE"
        self.starts.append(self.start)
        super().add_token(kind, literal)

    def take(self, end: int, kind: str, literal: object = None) -> None:
        self.current = end
        self.add_token(kind, literal)

    def scan_token(self) -> None:
        code, start = self.code, self.start
        char = code[start]
        if char.isspace():
            self.advance()
        elif self.read_name and (found := self.read_name(code, start)):
            self.take(found[1], "BQNAME", found[0])
        elif package := R_PACKAGE.match(code, start):
            self.current = package.end()
        elif number := NUMBER.match(code, start):
            self.take(number.end(), "NUMBER", number[0])
        elif char in "'\"`":
            if not (quoted := _QUOTED.match(code, start)):
                raise ScanError(f"This {char} is never closed.")
            self.take(quoted.end(), "BQNAME" if char == "`" else "STRING", re.sub(r"\\(['\"`\\])", r"\1", quoted[2]))
        elif char.isidentifier() or (char == "." and code[start + 1].isidentifier()):
            self.identifier()
        elif operator := _OPERATOR.match(code, start):
            self.take(operator.end(), _KINDS[operator[0]])
        elif char in "()[]{},+-*/!=<>~:|":
            super().scan_token()
        elif char == ".":
            self.take(start + 1, "PERIOD")
        elif char == "$":
            raise ScanError("Write a column by its name alone: x, not data$x. A name with a '$' goes in backticks.")
        else:
            raise ScanError(f"Unexpected {char!r}. A name with such characters goes in backticks.")

    def identifier(self) -> None:
        end = self.start + 1
        while self.code[end] == "." or f"_{self.code[end]}".isidentifier():
            end += 1
        word = self.code[self.start : end]
        self.take(end, "PYTHON_LITERAL" if word in _TRUTH else "IDENTIFIER", word)


class _Parser(Parser):
    """From loosest to tightest: `~`, `|`, `&`, `!`, comparisons, `+ -`, `* /`, `%in%`, `:`, signs, powers."""

    depth = 0

    def parse(self) -> Any:
        tree = self.random_effect()
        if self.match("TILDE"):
            tree = expr.Binary(tree, self.previous(), self.random_effect())
        if not self.at_end():
            raise self.unexpected("an operator or the end")
        return tree

    def unexpected(self, wanted: str) -> ParseError:
        token = self.peek()
        hint = " A name with spaces or a leading digit goes in backticks." if token.kind == "IDENTIFIER" else ""
        return ParseError(f"Expected {wanted}, but found {'the end' if self.at_end() else repr(token.lexeme)}.{hint}")

    def consume(self, kind: str, message: str = "") -> Token:
        if not self.check(kind):
            raise self.unexpected({"RIGHT_PAREN": "')'", "RIGHT_BRACKET": "']'", "RIGHT_BRACE": "'}'"}[kind])
        return self.advance()

    def check(self, types: str | list[str]) -> bool:
        kind = self.tokens[self.current].kind
        return kind == types if isinstance(types, str) else kind in types

    def nested(self, rule: Callable[[], Any]) -> Any:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise ParseError(f"It is nested more than {MAX_NESTING} deep, which is the limit.")
        tree = rule()
        self.depth -= 1
        return tree

    def joined(self, rule: Callable[[], Any], kind: str, word: str | None = None) -> Any:
        tree = rule()
        while self.check(kind) or self.peek().lexeme == word:
            tree = expr.Binary(tree, self.advance(), rule())
        return tree

    def expression(self) -> Any:
        return self.nested(self.random_effect)

    def random_effect(self) -> Any:
        return self.joined(self.conjunction, "PIPE", "or")

    def conjunction(self) -> Any:
        return self.joined(self.negation, "AND", "and")

    def negation(self) -> Any:
        if self.check("BANG") or self.peek().lexeme == "not":
            return expr.Unary(self.advance(), self.nested(self.negation))
        return self.comparison()

    def interaction(self) -> Any:
        return self.joined(super().interaction, "SPECIAL")

    def multiple_interaction(self) -> Any:
        if self.match(["PLUS", "MINUS"]):
            return expr.Unary(self.previous(), self.nested(self.multiple_interaction))
        base = self.primary()
        if self.match("STAR_STAR"):
            return expr.Binary(base, self.previous(), self.nested(self.multiple_interaction))
        return base

    def primary(self) -> Any:
        token = self.peek()
        if self.match(["IDENTIFIER", "BQNAME"]):
            name = token.literal
            if token.kind == "IDENTIFIER" and self.match("LEFT_PAREN"):
                match self.arguments(token.lexeme, "RIGHT_PAREN"):
                    case Call("Q", (Constant(str(quoted)),), ()):  # patsy's backticks
                        name = quoted
                    case call:
                        return call
            return self.level(Name(name)) if self.match("LEFT_BRACKET") else Name(name)
        if self.match(["NUMBER", "STRING", "PYTHON_LITERAL"]):
            return _constant(token)
        if self.match("PERIOD"):
            return Dot()
        if self.match("LEFT_BRACKET"):
            return self.arguments("[", "RIGHT_BRACKET")
        if self.check(["LEFT_PAREN", "LEFT_BRACE"]):
            return super().primary()
        raise self.unexpected("a name, a number or '('")

    def level(self, column: Name) -> Level:
        if not self.match(["STRING", "NUMBER", "PYTHON_LITERAL", "IDENTIFIER"]):
            raise self.unexpected("a level, as in y['yes']")
        token = self.previous()
        self.consume("RIGHT_BRACKET")
        return Level(column, _constant(token))

    def arguments(self, spelling: str, closing: str) -> Call:
        function = "c" if spelling == "[" else function_name(spelling)
        arguments: list[Node] = []
        keywords: dict[str, Node] = {}
        while not self.check(closing):
            key = None
            if self.check("IDENTIFIER") and self.tokens[self.current + 1].kind == "EQUAL":
                if (key := self.peek().lexeme) in keywords:
                    raise ParseError(f"The argument {key!r} is given twice.")
                self.current += 2
            value = _convert(self.expression())
            # Two kinds of bare word are settings and not columns: `raw=T` and the `Sum` of `C(a, Sum)`.
            if isinstance(value, Name):
                if key in _SWITCHES and value.name in ("T", "F"):
                    value = Constant(value.name == "T", value.name, is_truth=True)
                elif function == "C" and (key == "contrast" or (key is None and len(arguments) == 1)):
                    value = Constant(value.name, str(value))
            if key is None:
                arguments.append(value)
            else:
                keywords[key] = value
            if not self.match("COMMA"):
                break
        self.consume(closing)
        return Call(function, tuple(arguments), tuple(keywords.items()), spelling)


def _constant(token: Token) -> Constant:
    if token.kind == "NUMBER":
        value = float(token.literal)
        return Constant(value, number_text(value) if value < 2**53 else token.lexeme)
    if token.kind == "PYTHON_LITERAL":
        return Constant(_TRUTH[token.lexeme], token.lexeme, is_truth=True)
    return Constant(token.literal, token.lexeme)


def _convert(tree: Any) -> Node:
    """formulae's nodes, which cannot be hashed, as ours."""
    match tree:
        case expr.Grouping():
            return Parentheses(_convert(tree.expression))
        case expr.Call():  # `{x}`
            return Call("I", (_convert(tree.args[0]),), (), "I")
        case expr.Unary():
            return Prefix(_SYNONYMS.get(tree.operator.lexeme, tree.operator.lexeme), _convert(tree.right))
        case expr.Binary():
            rank, spellings, operands = _RANK[tree.operator.lexeme], [], []
            while isinstance(tree, expr.Binary) and _RANK[tree.operator.lexeme] == rank:
                spellings.append(tree.operator.lexeme)
                operands.append(_convert(tree.right))
                tree = tree.left
            operators = tuple(_SYNONYMS.get(text, text) for text in reversed(spellings))
            return Operation(operators, (_convert(tree), *reversed(operands)), tuple(reversed(spellings)))
    return tree
