"""Drawing a model's graph, from left to right. Filled nodes are known, and round ones are stochastic."""

from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Bbox

from auglm.display.graph import Branch, Graph, Node
from auglm.display.markup import runs
from auglm.notation import Formula, Symbol
from auglm.plots.style import GREY, INK, SIZE, ink, literal

# Lengths are in points.
_HEIGHT, _GAP, _STEP = 42, 14, 84
_LABEL, _CAPTION, _SUBSCRIPT = 16, SIZE, 0.75
_LONGEST = 54
_KNOWN = "#BFDCEE"


class _Placed(NamedTuple):
    x: float
    y: float
    shape: FancyBboxPatch
    box: Bbox
    """With its caption."""


@cache
def _length(text: str, size: float) -> float:
    """Between bars, since spaces at the ends would not be measured."""
    font = FontProperties(size=size)
    whole, bars = (text_to_path.get_text_width_height_descent(x, font, ismath=False)[0] for x in (f"|{text}|", "||"))
    return 1.04 * (whole - bars) + 0.7  # hinting widens text on a coarse screen


def _pieces(formula: Formula, size: float) -> list[tuple[str, float]]:
    """Stretches of text, each with its font's size."""
    stretches = [("".join(text for text, _ in same), low) for low, same in groupby(runs(formula), lambda run: run[1])]
    return [(_shortened(text), size * (_SUBSCRIPT if low else 1)) for text, low in stretches]


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"


def _label(node: Node) -> list[tuple[str, float]]:
    """Several symbols of one letter are written as one, with all their subscripts."""
    symbols, label = [piece for piece in node.label if isinstance(piece, Symbol)], node.label
    if len(symbols) > 1:
        label = [Symbol(symbols[0].letter, ", ".join(symbol.subscript for symbol in symbols))]
    return _pieces(label, _LABEL if len(runs(label)[0][0]) <= 2 else SIZE + 1)


def _width(pieces: list[tuple[str, float]]) -> float:
    return sum(_length(*piece) for piece in pieces)


def _node_width(node: Node) -> float:
    return max(_HEIGHT, _width(_label(node)) + 22)


def _room(node: Node) -> float:
    return max(_node_width(node), _width(_pieces(node.caption, _CAPTION)), _length(node.plate, _CAPTION - 1))


class _Canvas:
    def __init__(self) -> None:
        self.figure = plt.figure()
        self.ax = self.figure.add_axes((0, 0, 1, 1))
        self.boxes: list[Bbox] = []
        self.placed: dict[int, _Placed] = {}

    def write(self, pieces: list[tuple[str, float]], x: float, y: float, colour: Any) -> None:
        """From the left, with subscripts lowered."""
        largest = max((size for _, size in pieces), default=0)
        for text, size in pieces:
            self.ax.text(x, y - 3.5 * (size < largest), literal(text), size=size, color=colour)
            x += _length(text, size)

    def add(self, node: Node, x: float, y: float, caption_beside: bool = False) -> _Placed:
        label, caption, width = _label(node), _pieces(node.caption, _CAPTION), _node_width(node)
        style = f"round,pad=0,rounding_size={_HEIGHT / 2}" if node.stochastic else "square,pad=0"
        fill, top = _KNOWN if node.known else "white", y + _HEIGHT / 2
        shape = FancyBboxPatch((x - width / 2, top - _HEIGHT), width, _HEIGHT, style, fc=fill, ec=ink(), linewidth=1.4)
        self.ax.add_patch(shape)
        self.write(label, x - _width(label) / 2, y - 4, INK)
        if caption_beside:
            self.write(caption, x + width / 2 + 8, y - 4, ink())
            box = Bbox.from_bounds(x - width / 2, top - _HEIGHT, width + 8 + _width(caption), _HEIGHT)
        else:
            self.write(caption, x - _width(caption) / 2, top - _HEIGHT - 16, ink())
            height = _HEIGHT + 22 * bool(caption)
            box = Bbox.from_bounds(x - _room(node) / 2, top - height, _room(node), height)
        self.boxes.append(box)
        if node.plate:
            self.plate([box], node.plate, margin=7)
        self.placed[id(node)] = _Placed(x, y, shape, box)
        return self.placed[id(node)]

    def plate(self, boxes: list[Bbox], text: str, margin: float = _GAP) -> Bbox:
        x, y, width, height = Bbox.union(boxes).padded(margin).bounds
        outline = FancyBboxPatch((x, y - 12), width, height + 12, "round,pad=0,rounding_size=8", fill=False, ec=GREY)
        self.ax.add_patch(outline)
        self.ax.text(x + width - 7, y - 6, literal(text), size=_CAPTION - 1, color=ink(), ha="right")
        self.boxes.append(Bbox.from_bounds(x, y - 12, width, height + 12))
        return self.boxes[-1]

    def arrow(self, parent: _Placed, child: _Placed, style: str = "arc3") -> None:
        ends = (parent.x, parent.y), (child.x, child.y)
        shapes: dict[str, Any] = {"patchA": parent.shape, "patchB": child.shape}
        self.ax.add_patch(
            FancyArrowPatch(*ends, connectionstyle=style, arrowstyle="-|>", mutation_scale=14, color=ink(), **shapes)
        )

    def finish(self) -> Axes:
        x, y, width, height = Bbox.union(self.boxes).padded(_GAP).bounds
        wider, key = max(width, 440), 62
        self.figure.set_size_inches(wider / 72, (height + key) / 72)
        self.ax.set(xlim=(x + (width - wider) / 2, x + (width + wider) / 2), ylim=(y - key, y + height))
        self.ax.set_axis_off()
        handles = [
            Line2D([], [], linestyle="", marker=marker, markersize=15, color=ink(), mfc=fill, label=f"{a}, {b}")
            for a, fill in (("known", _KNOWN), ("unknown", "white"))
            for b, marker in (("stochastic", "o"), ("deterministic", "s"))
        ]
        self.ax.legend(handles=handles, loc="lower center", ncols=2, frameon=False, fontsize=SIZE, labelspacing=0.9)
        return self.ax


def _add_parameters(canvas: _Canvas, branch: Branch, predictor: _Placed, right: float) -> float:
    """In a column that ends at `right`, level with the predictor and below it. Returns the next free height."""
    y, room = predictor.y, max(map(_room, branch.parameters), default=0)
    for node in branch.parameters:
        placed = canvas.add(node, right - room / 2, y)
        # The arrows join one line, which keeps them clear of the captions.
        turn = predictor._replace(x=right + _GAP + 4)
        if y < predictor.y:
            canvas.ax.plot([placed.x + _node_width(node) / 2, turn.x, turn.x], [y, y, turn.y], color=ink(), linewidth=1)
        else:
            canvas.arrow(placed, predictor)
        widest = max(map(_room, node.parents), default=0)
        for k, parent in enumerate(node.parents):
            above = canvas.add(parent, right - room - 3 * _GAP - widest / 2, y - k * _STEP)
            if k:
                xs = [above.x + _node_width(parent) / 2, *[right - room - 2 * _GAP] * 2]
                canvas.ax.plot(xs, [above.y, above.y, y], color=ink(), linewidth=1)
            else:
                canvas.arrow(above, placed)
        y -= max(_STEP * len(node.parents), _STEP + 22 * bool(node.plate))
    return y


def draw_graph(graph: Graph) -> Axes:
    """The rows' plate starts at x = 0. Each branch has a band of it: its columns, and under them its predictor."""
    canvas, y = _Canvas(), 0.0
    in_rows: list[Bbox] = []
    widest = max(sum(_node_width(column) + _GAP for column in branch.columns) - _GAP for branch in graph.branches)
    weight = _room(graph.weight) if graph.weight else 0
    x_predictor = max(widest, weight, _HEIGHT) / 2
    room = max(_room(branch.linked) for branch in graph.branches)
    x_linked = x_predictor + max(_HEIGHT, weight) / 2 + 2 * _GAP + room / 2
    x_response = max(x_linked + room / 2 + 2 * _GAP, widest + _GAP) + _node_width(graph.response) / 2
    response = canvas.add(graph.response, x_response, -_STEP, caption_beside=True)
    for branch in graph.branches:
        predictor = canvas.add(branch.predictor, x_predictor, y - _STEP)
        linked = canvas.add(branch.linked, x_linked, y - _STEP)
        canvas.arrow(predictor, linked)
        x = x_predictor - (sum(_node_width(column) + _GAP for column in branch.columns) - _GAP) / 2
        for column in branch.columns:
            canvas.arrow(placed := canvas.add(column, x + _node_width(column) / 2, y), predictor)
            x, in_rows = x + _node_width(column) + _GAP, [*in_rows, placed.box]
        in_rows += [predictor.box, linked.box]
        lowest = y - 2 * _STEP
        if graph.weight and y == 0:
            canvas.arrow(predictor, placed := canvas.add(graph.weight, x_predictor, lowest))
            in_rows, lowest = [*in_rows, placed.box], lowest - _STEP
        y = min(lowest, _add_parameters(canvas, branch, predictor, -4 * _GAP) + _STEP * 0.9)
    x = x_response - _node_width(graph.response) / 2
    for node in graph.beside:
        placed = canvas.add(node, x + _node_width(node) / 2, 0, caption_beside=True)
        canvas.arrow(placed, response)
        x, in_rows = placed.box.x1 + _GAP, [*in_rows, placed.box]
    plate = canvas.plate(
        [*in_rows, response.box, Bbox.from_bounds(x_response, -_STEP, 120, 0)], f"i = 1, …, {graph.rows:,}"
    )
    below = [node for node in graph.constants if node not in graph.of_latent]
    for k, node in enumerate(below):
        canvas.arrow(canvas.add(node, x_response - 50 * k, plate.y0 - 35 - 52 * k, caption_beside=True), response)
    for node in graph.constants:
        if node in graph.of_latent:  # from above, where no caption is in the way
            latent = canvas.placed[id(graph.latent)]
            canvas.arrow(canvas.add(node, max(latent.x, widest + 2 * _GAP), plate.y1 + 35, caption_beside=True), latent)
    for branch in graph.branches:
        child = canvas.placed[id(graph.latent)] if branch.linked in graph.of_latent else response
        end = canvas.placed[id(branch.linked)]
        canvas.arrow(end, child, "angle,angleA=0,angleB=90" if end.y != child.y and child is response else "arc3")
    return canvas.finish()
