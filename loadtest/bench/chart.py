"""Ratios to a peer as an SVG of horizontal bars, which run from 1x along a logarithmic axis."""

import math
from collections.abc import Mapping
from html import escape

from bench.report import times

# Blue and orange stay apart for colour-blind readers.
_COLOURS = ("#0072b2", "#d55e00")
_INK, _GRID = "#1f2328", "#d8dee4"

_WIDTH, _MARGIN, _ROW, _BAR = 860, 16, 18, 12
_LEFT, _RIGHT, _TOP = 440, 800, 62  # of the plot


def bar_chart(title: str, groups: Mapping[str, Mapping[str, float]]) -> str:
    """Each group has its own heading and colour, and its bars in falling order."""
    ratios = [ratio for group in groups.values() for ratio in group.values()]
    low = math.floor(math.log2(min(0.5, *ratios)))
    high = math.ceil(math.log2(max(2, *ratios)))

    def x_of(ratio: float) -> int:
        return round(_LEFT + (math.log2(ratio) - low) / (high - low) * (_RIGHT - _LEFT))

    marks, y = [], _TOP
    for index, (heading, group) in enumerate(groups.items()):
        colour = _COLOURS[index % len(_COLOURS)]
        marks.append(_text(_MARGIN, y, heading, f' font-weight="bold" fill="{colour}"'))
        for name, ratio in sorted(group.items(), key=lambda item: -item[1]):
            y += _ROW
            start, end = sorted((x_of(1), x_of(ratio)))
            marks += [
                _text(_MARGIN, y, name),
                f'<path d="M{start} {y - 4}H{end}" stroke="{colour}" stroke-width="{_BAR}"/>',
                _text(end + 5, y, times(ratio)),
            ]
        y += _ROW + _ROW // 2

    bottom = y - _ROW
    axis = []
    for tick in (2.0**power for power in range(low, high + 1)):
        x, colour = x_of(tick), _INK if tick == 1 else _GRID
        axis.append(f'<path d="M{x} {_TOP - 6}V{bottom}" stroke="{colour}"/>')
        for level in (_TOP - 12, bottom + 15):
            axis.append(_text(x, level, f"{tick:g}x", ' text-anchor="middle"'))

    height = bottom + 15 + _MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" viewBox="0 0 {_WIDTH} {height}" '
        f'role="img" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{_INK}">',
        f"<title>{escape(title)}</title>",
        # An image cannot tell what colour its page is, so it brings its own background.
        f'<rect width="{_WIDTH}" height="{height}" rx="8" fill="#fff"/>',
        _text(_MARGIN, 27, title, ' font-size="15" font-weight="bold"'),
        *axis,
        *marks,
        "</svg>\n",
    ]
    return "\n".join(lines)


def _text(x: int, y: int, text: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}"{attributes}>{escape(text)}</text>'
