"""Draws the panels of the displays with matplotlib."""

from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.utils import Bunch

# Names come from users' data, so `$` and `\` in them must not start a formula.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
BLUE, RED, GREY = "#2166ac", "#b2182b", "#8c8c8c"

_DENSITY_CELLS = 40
_DENSITY_HEIGHT = 0.2  # of the panel
_SUPPORT_CELLS = 24
_SECONDS_PER_DAY = 86_400


def pyplot() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError('The displays need matplotlib: pip install "skdisc[plot]"') from error
    return pyplot


def shortened(text: object, length: int = 32) -> str:
    line = "".join(letter if letter.isprintable() else " " for letter in str(text))
    half = (length - 1) // 2
    return line if len(line) <= length else f"{line[:half]}…{line[-half:]}"


def tidy_axes(ax: Any) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize="small", color=GREY)
    ax.spines[:].set_color(GREY)


def label_rows(ax: Any, labels: list[str], length: int = 32) -> None:
    """One row each, the first on top."""
    ax.set_yticks(range(len(labels)), [shortened(label, length) for label in labels], **PLAIN)
    ax.set_ylim(max(len(labels), 1) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def draw(ax: Any, panel: Bunch, classes: list[Any] | None) -> None:
    """`classes` names the last axis of the effects, if the model has several scores."""
    tidy_axes(ax)
    kinds = {"curve": _curve, "bars": _bars, "heat map": _heat_map}
    note = kinds[panel.kind](ax, panel, classes)
    title = shortened(panel.name, 56) + (f" ({note})" if note else "")
    long = len(title) > 30  # may then reach over the labels, but not off the figure
    place = {"x": 1, "ha": "right", "fontsize": "small"} if long else {"fontsize": "medium"}
    ax.set_title(title, fontweight="bold", **place, **PLAIN)


def _legend(ax: Any, handles: list[Any], classes: list[Any] | None) -> None:
    if classes is not None:
        names = [shortened(name, 16) for name in classes]
        beside = {"loc": "upper left", "bbox_to_anchor": (1.02, 1), "ncols": 1 + len(names) // 16}
        style = {"fontsize": "x-small", "frameon": False, "handlelength": 1, "borderpad": 0}
        legend = ax.legend(handles, names, **beside, **style)
        for text in legend.get_texts():
            text.update(PLAIN)


def _numeric_axis(ax: Any, which: str, axis: Bunch) -> np.ndarray:
    """Set the scale and limits, and return the edges in the axis's units."""
    edges = axis.edges
    if axis.dates:
        from matplotlib import dates

        edges = edges / _SECONDS_PER_DAY + dates.date2num(np.datetime64(0, "s"))
        locator, drawn = dates.AutoDateLocator(minticks=3, maxticks=7), getattr(ax, f"{which}axis")
        drawn.set_major_locator(locator)
        drawn.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif threshold := _long_tail_threshold(axis):
        ax.set(**{f"{which}lim": edges[[0, -1]]})
        getattr(ax, f"set_{which}scale")("symlog", linthresh=threshold, linscale=0.5)
        drawn = getattr(ax, f"{which}axis")
        ticks = drawn.get_majorticklocs()  # those within the linear part would crowd the 0
        drawn.set_ticks(ticks[(ticks == 0) | (np.abs(ticks) > 0.99 * threshold)])
    else:
        ax.locator_params(axis=which, nbins=6)
    ax.set(**{f"{which}lim": edges[[0, -1]]})
    return edges


def _long_tail_threshold(axis: Bunch) -> float | None:
    """Where a logarithmic scale should start, if a linear one would squeeze most of the bins."""
    low, small, large, high = np.quantile(axis.edges, [0, 0.1, 0.8, 1])
    sizes = np.abs(axis.edges[axis.edges != 0])
    if len(axis.edges) < 8 or large - small > 0.2 * (high - low) or sizes.max() < 50 * sizes.min():
        return None
    return float(10 ** np.floor(np.log10(np.quantile(sizes, 0.05))))


def _on_screen(ax: Any, which: str, values: np.ndarray, *, inverse: bool = False) -> np.ndarray:
    scale = getattr(ax, f"{which}axis").get_transform()
    return (scale.inverted() if inverse else scale).transform(values)


def _density(ax: Any, edges: np.ndarray, counts: np.ndarray) -> None:
    """On cells of equal width, as narrow bins would make a comb of it."""
    shown = _on_screen(ax, "x", edges)
    cells = np.linspace(shown[0], shown[-1], _DENSITY_CELLS + 1)
    if len(counts) <= _DENSITY_CELLS:
        cells = np.unique(shown)
    heights = np.diff(np.interp(cells, shown, np.r_[0, np.cumsum(counts)])) / np.diff(cells)
    heights *= _DENSITY_HEIGHT / (heights.max() or 1)
    ax.fill_between(
        _on_screen(ax, "x", cells, inverse=True),
        np.r_[heights, heights[-1]],
        step="post",
        transform=ax.get_xaxis_transform(),
        color="#d9d9d9",
        linewidth=0,
    )


def _curve(ax: Any, panel: Bunch, classes: list[Any] | None) -> str:
    edges, n_scores = _numeric_axis(ax, "x", panel.x), panel.effects.shape[1]
    _density(ax, edges, panel.x.counts)
    colors = [BLUE] if n_scores == 1 else [f"C{i}" for i in range(n_scores)]
    lines = [
        ax.plot(edges, np.r_[effect, effect[-1]], drawstyle="steps-post", color=color, lw=1.2)[0]
        for effect, color in zip(panel.effects.T, colors, strict=True)
    ]
    ax.axhline(0, color=GREY, linewidth=0.6, zorder=1)
    for number, (label, effects) in enumerate(panel.others.items()):
        for effect, color in zip(effects, colors, strict=True):
            ax.axhline(effect, color=color, linestyle=":", linewidth=1)
            place = (1 - number % 5 / 5, effect)
            style = {"ha": "right", "va": "bottom", "fontsize": "x-small", "color": color}
            ax.text(*place, label, transform=ax.get_yaxis_transform(), **style, **PLAIN)
    shown = np.concatenate([panel.effects.ravel(), *panel.others.values(), [0]])
    span = np.ptp(shown) or 1.0
    ax.set_ylim(shown.min() - 0.3 * span, shown.max() + 0.08 * span)  # room for the density
    ax.set_ylabel("effect on the score", fontsize="small")
    _legend(ax, lines, classes)
    return ""


def _bars(ax: Any, panel: Bunch, classes: list[Any] | None) -> str:
    n_bars, n_scores = panel.effects.shape
    height, groups = 0.8 / n_scores, []
    for i, effect in enumerate(panel.effects.T):
        color = f"C{i}" if classes else np.where(effect > 0, RED, BLUE).tolist() or None
        places = np.arange(n_bars) - 0.4 + (i + 0.5) * height
        groups.append(ax.barh(places, effect, height, color=color))
    label_rows(ax, panel.y.labels, 64)
    if (longest := max(map(len, panel.y.labels), default=0)) > 24:
        ax.tick_params(axis="y", labelsize="x-small" if longest < 40 else "xx-small")
    ax.axvline(0, color=GREY, linewidth=0.6)
    ax.locator_params(axis="x", nbins=5)
    ax.set_xlabel("effect on the score", fontsize="small")
    _legend(ax, groups, classes if n_bars else None)
    return f"{n_bars} of {panel.y.n_reached:,}" if n_bars < panel.y.n_reached else ""


def _heat_map_axis(ax: Any, which: str, axis: Bunch) -> tuple[np.ndarray, np.ndarray]:
    """The edges of the cells, and the first cell of each patch that is judged for having data."""
    name = shortened(axis.name)
    if "edges" in axis:
        edges = _numeric_axis(ax, which, axis)
        shown = _on_screen(ax, which, edges)
        patches = ((shown[:-1] - shown[0]) / np.ptp(shown) * _SUPPORT_CELLS).astype(int)
        firsts = np.unique(patches, return_index=True)[1]
    else:
        firsts, edges = np.arange(len(axis.labels)), np.arange(len(axis.labels) + 1) - 0.5
        if which == "y":
            label_rows(ax, axis.labels, 20)
        else:
            ax.set_xticks(firsts, [shortened(text, 14) for text in axis.labels], **PLAIN)
            ax.tick_params(axis="x", labelrotation=90, length=0)
        if len(axis.labels) < axis.n_reached:
            name += f" ({len(axis.labels)} of {axis.n_reached:,})"
    getattr(ax, f"set_{which}label")(name, fontsize="small", **PLAIN)
    return edges, firsts


def _heat_map(ax: Any, panel: Bunch, classes: list[Any] | None) -> str:
    across, x_firsts = _heat_map_axis(ax, "x", panel.x)
    down, y_firsts = _heat_map_axis(ax, "y", panel.y)
    empty = np.zeros(panel.counts.shape, bool)
    for top, bottom in pairwise([*y_firsts, None]):
        for left, right in pairwise([*x_firsts, None]):
            empty[top:bottom, left:right] = not panel.counts[top:bottom, left:right].any()
    score = int(np.tensordot(panel.counts, np.abs(panel.effects)).argmax())
    effects = np.ma.masked_array(panel.effects[:, :, score], empty)
    limit = np.abs(effects.compressed()).max(initial=0) or 1.0
    ax.set_facecolor("#d9d9d9")
    mesh = ax.pcolormesh(across, down, effects, cmap="RdBu_r", vmin=-limit, vmax=limit)
    mesh.set_rasterized(True)
    bar = ax.figure.colorbar(mesh, cax=ax.inset_axes([1.03, 0, 0.04, 1]))
    bar.ax.tick_params(labelsize="small", color=GREY)
    bar.outline.set_visible(False)
    return "" if classes is None else f"class {shortened(classes[score], 16)}"
