"""What a term needs to write its own full conditional."""

from typing import NamedTuple

from auglm.families.wording import Wording
from auglm.notation import Line, Maths, equation, joined, with_symbols


class Given(NamedTuple):
    """The rest of the model, in notation."""

    wording: Wording
    others: list[tuple[str, str]]
    """The columns and coefficients of the predictor's other terms, as ("Z", "γ"). The offset is ("o", "")."""
    mark: str = ""
    """Tells this term's symbols from those of others of its kind."""

    def precision(self, columns: str, rows: str = "") -> str:
        """What the data add to the precision of these columns' coefficients. `rows` is a subscript, as "_j"."""
        omega = self.wording.omega and f"{self.wording.omega}{rows} "
        return f"{columns}′{omega}{columns}{self.wording.over}"

    def pull(self, columns: str, rows: str = "") -> str:
        """What they add to that precision times the mean."""
        omega, kappa = self.wording.omega and f"{self.wording.omega}{rows} ", self.wording.kappa + rows
        parts = [kappa, *(f"{omega}{X}{rows} {b}".strip() for X, b in self.others)]
        return f"{columns}′{f'({" − ".join(parts)})' if self.others else kappa}{self.wording.over}"

    @property
    def residual(self) -> str:
        return " − ".join([self.wording.kappa, *(f"{X} {b}".strip() for X, b in self.others)])


def normal_lines(name: str, covariance: str, prior: tuple[str, str], data: tuple[str, str], remark: str) -> list[Line]:
    """`prior` and `data` each give a precision, and that precision times a mean."""
    pull = f"({prior[1]} + {data[1]})" if prior[1] else data[1]
    return [
        equation(f"{name} | · ~ N({covariance} {pull}, {covariance})"),
        equation(f"{covariance} = ({prior[0]} + {data[0]})⁻¹", remark),
    ]


def proportional(names: list[str], factors: str) -> Line:
    """For parameters whose conditional is no standard law."""
    listed = joined([with_symbols(name) if name.isalpha() else [name] for name in names], ", ")
    if len(names) > 1:
        return Line([Maths("p(θ | ·)")], "∝", [Maths(f"p(θ) {factors},  for θ = "), *listed])
    return Line([Maths("p("), *listed, Maths(" | ·)")], "∝", [Maths("p("), *listed, Maths(f") {factors}")])
