"""Drawing a model's graph. Filled nodes are known, and round ones are stochastic."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.textpath import text_to_path

from auglm.display.graph import GraphNode
from auglm.display.markup import GREEK
from auglm.notation import Symbol
from auglm.plots.style import INK, SIZE, ink, literal

# Lengths are in points.
_HEIGHT, _GAP, _STEP = 46, 14, 105
_LARGE, _SMALL = 16, 11
_KNOWN = "#BFDCEE"


def _parts(node: GraphNode) -> tuple[str, str]:
    """A node's text and its subscript."""
    (piece,) = node.label
    return (GREEK.get(piece.letter, piece.letter), piece.subscript) if isinstance(piece, Symbol) else (piece, "")


def _size(text: str) -> int:
    return _LARGE if len(text) <= 2 else SIZE + 1


def _length(text: str, size: int) -> float:
    return text_to_path.get_text_width_height_descent(text, FontProperties(size=size), ismath=False)[0] if text else 0


def _places(nodes: list[GraphNode], widths: list[float]) -> np.ndarray:
    """Each node's x: in order along its layer, and as near to the middle of its parents, or its child, as fits."""
    x = np.zeros(len(nodes))
    for layer in (2, 3, 1, 0):
        members = [j for j, node in enumerate(nodes) if node.layer == layer]
        wanted = np.zeros(len(members))
        for i, j in enumerate(members):
            parents = [x[p] for p, node in enumerate(nodes) if node.child == j] if layer < 2 else []
            if layer == 3:
                wanted[i] = x[nodes[j].child]
            elif parents:
                wanted[i] = (min(parents) + max(parents)) / 2
            elif layer == 1:
                wanted[i] = wanted[i - 1] + 3 * _HEIGHT
        if members:
            sizes = np.array([widths[j] + _GAP for j in members])
            sizes[:-1] += 2 * _GAP * (layer == 2) * np.diff([nodes[j].child or 0 for j in members]).clip(0, 1)
            packed = np.cumsum(sizes) - sizes + np.array([widths[j] for j in members]) / 2
            slack = wanted - packed
            x[members] = packed + (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
    return x


def draw_graph(nodes: list[GraphNode]) -> Axes:
    parts = [_parts(node) for node in nodes]
    lengths = [(_length(text, _size(text)), _length(subscript, _SMALL)) for text, subscript in parts]
    widths = [max(_HEIGHT, 1.05 * sum(length) + 24) for length in lengths]
    x, y = _places(nodes, widths), np.array([node.layer for node in nodes]) * _STEP
    left, right = min(x - np.array(widths) / 2), max(x + np.array(widths) / 2)
    width, bottom, top = max(right - left + 2 * _GAP, 440), -_HEIGHT / 2 - 75, y.max() + _HEIGHT / 2 + _GAP
    ax = plt.figure(figsize=(width / 72, (top - bottom) / 72)).add_axes((0, 0, 1, 1))
    ax.set(xlim=((left + right - width) / 2, (left + right + width) / 2), ylim=(bottom, top), aspect="equal")
    ax.set_axis_off()

    shapes = []
    for j, (node, (text, subscript)) in enumerate(zip(nodes, parts, strict=True)):
        style = f"round,pad=0,rounding_size={_HEIGHT / 2}" if node.stochastic else "square,pad=0"
        corner, fill = (x[j] - widths[j] / 2, y[j] - _HEIGHT / 2), _KNOWN if node.known else "white"
        shapes.append(ax.add_patch(FancyBboxPatch(corner, widths[j], _HEIGHT, style, fc=fill, ec=INK, linewidth=1.4)))
        joint = x[j] + (lengths[j][0] - lengths[j][1]) / 2
        ax.text(joint - lengths[j][0] / 2, y[j] - 4.5, literal(text), ha="center", size=_size(text), color=INK)
        ax.text(joint + 1, y[j] - 8.5, literal(subscript), size=_SMALL, color=INK)
    for j, node in enumerate(nodes):
        if (child := node.child) is not None:
            arrow: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 13, "color": ink(), "shrinkA": 0}
            end = (x[child], y[child])
            ax.add_patch(FancyArrowPatch((x[j], y[j] - _HEIGHT / 2), end, patchB=shapes[child], zorder=0, **arrow))

    key = [
        Line2D([], [], linestyle="", marker=marker, markersize=15, color=INK, markerfacecolor=fill, label=f"{a}, {b}")
        for a, fill in (("known", _KNOWN), ("unknown", "white"))
        for b, marker in (("stochastic", "o"), ("deterministic", "s"))
    ]
    ax.legend(handles=key, loc="lower center", ncols=2, frameon=False, fontsize=SIZE, labelspacing=0.9)
    return ax
