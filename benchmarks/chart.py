"""The bar chart of the ratios, as SVG."""

import math
from html import escape

from benchmarks.records import Result
from benchmarks.report import times

_WIDTH, _LEFT, _RIGHT, _TOP, _ROW = 820, 120, 600, 34, 24
_BLUE, _GREY = "#0b5394", "#777777"


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height}" fill="{colour}"/>'


def ratio_chart(results: list[Result]) -> str:
    """On a log scale, with bars that start at a tie, so a loss points left."""
    marks = [1.0, *(result.ratio or 1 for result in results)]
    low, high = math.log10(min(marks) / 1.3), math.log10(max(marks) * 1.3)
    bottom = _TOP + _ROW * len(results)

    def x_of(ratio: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * (math.log10(ratio) - low) / (high - low)

    shapes = [
        _box(0, 0, _WIDTH, bottom + 28, "#ffffff"),
        _text(_LEFT, 18, "The rival's time over ours, log scale."),
    ]
    for power in range(math.ceil(low), math.floor(high) + 1):
        x = x_of(10**power)
        shapes.append(_box(x, _TOP - 4, 1, bottom - _TOP + 4, "#dddddd" if power else _GREY))
        shapes.append(_text(x, bottom + 16, f"{10**power:g}x", "middle"))
    for i, result in enumerate(results):
        y = _TOP + _ROW * i
        start, end = sorted((x_of(1), x_of(result.ratio or 1)))
        label = result.flaw or f"{times(result.ratio)} {result.rival and result.rival.name}"
        shapes += [
            _text(_LEFT - 8, y + 14, result.job, "end"),
            _box(start, y + 3, end - start, 14, _GREY if result.flaw else _BLUE),
            _text(_RIGHT + 8, y + 14, label),
        ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{bottom + 28}" '
        f'viewBox="0 0 {_WIDTH} {bottom + 28}" font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, *shapes, "</svg>\n"])
