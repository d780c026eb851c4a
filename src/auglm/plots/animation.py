"""A film of the Gibbs sampler, one sweep to a frame."""

import base64
import io
from functools import cached_property
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from auglm.messages import listing, require_count
from auglm.plots.paths import pair, shade_posterior
from auglm.plots.style import COLOURS, GREY, colour, finish, ink, legend
from auglm.posterior.parameters import Names, Parameters
from auglm.posterior.predictors import LinearPredictors
from auglm.sampling.sweeps import Sweep, Sweeps

_MILLISECONDS, _DPI = 250, 90
_MOST_SWEEPS, _MOST_POINTS = 500, 1000
_ANGLES = np.linspace(0, 2 * np.pi, 60)
_CIRCLE = np.sqrt(-2 * np.log(0.05)) * np.array([np.cos(_ANGLES), np.sin(_ANGLES)])
"""Holds 95% of a standard normal in two dimensions."""


class SweepAnimation(FuncAnimation):
    """The result of `Model.animate_sweeps()`. `to_jshtml()` gives a player that can pause and step."""

    def __init__(self, figure: Figure, show: Any, frames: int) -> None:
        super().__init__(figure, show, frames, interval=_MILLISECONDS)
        self.figure, self._show, self._frames = figure, show, frames
        self._draw_was_started = True  # or matplotlib warns of any film that was never played in a window

    @cached_property
    def _gif(self) -> bytes:
        """Only what moves is redrawn, and all frames share one palette, so that a frame stores only what changed."""
        canvas, moving = FigureCanvasAgg(self.figure), self._show(self._frames - 1)
        canvas.draw()
        palette = Image.fromarray(np.array(canvas.buffer_rgba())[..., :3]).quantize(48, Image.Quantize.FASTOCTREE)
        for artist in moving:
            artist.set_animated(True)
        canvas.draw()
        background, frames = canvas.copy_from_bbox(self.figure.bbox), []
        for frame in range(self._frames):
            canvas.restore_region(background)
            for artist in self._show(frame):
                self.figure.draw_artist(artist)
            image = Image.fromarray(np.array(canvas.buffer_rgba())[..., :3])
            frames.append(image.quantize(palette=palette, dither=Image.Dither.NONE))
        for artist in moving:
            artist.set_animated(False)
        frames[0].save(
            file := io.BytesIO(), "GIF", save_all=True, append_images=frames[1:], duration=_MILLISECONDS, loop=0
        )
        return file.getvalue()

    def save(self, filename: str | PathLike[str], *arguments: Any, **options: Any) -> None:  # type: ignore[override]
        """Write a GIF. Other formats, and any options, are those of matplotlib's `Animation.save`."""
        if Path(filename).suffix.lower() == ".gif" and not (arguments or options):
            Path(filename).write_bytes(self._gif)
        else:
            super().save(Path(filename), *arguments, **options)

    def _repr_html_(self) -> str:
        return f'<img src="data:image/gif;base64,{base64.b64encode(self._gif).decode()}" alt="Gibbs sweeps">'

    def __repr__(self) -> str:
        return f"<A film of {self._frames} Gibbs sweeps>"


def animate(chain: Sweeps, length: int, posterior: Parameters, names: Names) -> SweepAnimation:
    require_count("sweeps", length)
    if length > _MOST_SWEEPS:
        raise ValueError(f"A film has at most {_MOST_SWEEPS} sweeps, not {length:,}.")
    sweeps, (labels, draws) = list(islice(chain, length)), pair(posterior, names)
    if not set(labels) <= set(sweeps[0].mean.index):
        raise ValueError(f"A film shows two coefficients of the main formula, from: {listing(sweeps[0].mean.index)}.")
    has_latents = sweeps[0].latent is not None
    figure = Figure((5.5 + 5 * has_latents, 4.6), _DPI, layout="constrained")
    *left, right = figure.subplots(1, 1 + has_latents, squeeze=False)[0]
    show_latents = [_latent_panel(ax, chain, sweeps, posterior) for ax in left]

    path = np.array([chain.start[labels], *(sweep.draw[labels] for sweep in sweeps)]).T
    ellipses = [
        sweep.mean[labels].to_numpy()[:, None] + np.linalg.cholesky(sweep.covariance.loc[labels, labels]) @ _CIRCLE
        for sweep in sweeps
    ]
    shade_posterior(right, draws)
    right.update_datalim(np.hstack([path, *ellipses]).T)
    right.autoscale_view()
    (trail,) = right.plot([], [], "o-", color=ink(), linewidth=0.7, markersize=2.5)
    (ring,) = right.plot([], [], color=COLOURS[1], linewidth=2.5)
    (now,) = right.plot([], [], "o", color=ink(), markersize=7)
    (grey,) = right.fill([], [], color=GREY, alpha=0.4, linewidth=0)
    entries = [(grey, "posterior"), (ring, "conditional, 95%"), (now, "draw")]
    legend(right, entries, loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=3)
    finish(right, labels[0], labels[1], "sweep")
    figure.draw_without_rendering()
    figure.set_layout_engine("none")

    def show(frame: int) -> list[Any]:
        trail.set_data(*path[:, : frame + 2])
        ring.set_data(*ellipses[frame])
        now.set_data(*path[:, frame + 1 : frame + 2])
        right.title.set_text(f"{'2. ' * has_latents}draw the coefficients (sweep {frame + 1})")
        return [trail, ring, now, right.title, *(dot for show in show_latents for dot in show(frame))]

    return SweepAnimation(figure, show, length)


def _latent_panel(ax: Axes, chain: Sweeps, sweeps: list[Sweep], posterior: Parameters) -> Any:
    """Each row's latent variable against the predictor that it was drawn from. Returns the call that shows a frame."""
    specification = posterior.specification
    kept = slice(None, None, -(-len(specification.rows) // _MOST_POINTS))
    values = np.array([chain.start, *(sweep.draw for sweep in sweeps[:-1])])
    ends = np.cumsum([len(variable.labels) for variable in specification.variables])[:-1]
    before = {
        variable.name: part.reshape(1, len(sweeps), *variable.shape)
        for variable, part in zip(specification.variables, np.split(values, ends, axis=1), strict=True)
    }
    eta = LinearPredictors(specification, before, specification.rows.take(kept)).at(slice(None))[0]
    frames = [pd.DataFrame(sweep.latent) for sweep in sweeps]
    latent, y = np.array([frame.iloc[kept, 0] for frame in frames]), specification.outcome.y[kept]
    eta, classes = np.broadcast_to(eta, latent.shape), specification.outcome.classes
    groups = {classes[int(k)] if classes else f"{k:g}": y == k for k in np.unique(y)}
    groups = groups if len(groups) <= 6 else {"": np.ones(len(y), bool)}
    dots = [
        ax.plot(eta[:, at].ravel(), latent[:, at].ravel(), "o", color=colour(j), markersize=4)[0]
        for j, at in enumerate(groups.values())
    ]
    ax.axhline(0, color=GREY, linewidth=1, linestyle="--")
    if len(groups) > 1:
        entries = [
            (dot, f"{specification.design.response.name} = {name}") for dot, name in zip(dots, groups, strict=True)
        ]
        legend(ax, entries, loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=3)
    finish(ax, "linear predictor", frames[0].columns[0], "1. draw the latent variables")

    def show(frame: int) -> list[Any]:
        for dot, at in zip(dots, groups.values(), strict=True):
            dot.set_data(eta[frame, at], latent[frame, at])
        return dots

    return show
