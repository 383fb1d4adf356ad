"""Draws times as an SVG of horizontal bars, on one scale that starts at zero."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from tools.compare.console import show_samples

_WIDTH, _MARGIN, _ROW = 760, 20, 24
_BAR_LEFT, _BAR_WIDTH = 200, 420
_INK, _FAINT, _WEFT, _PEER = "#1f2328", "#59636e", "#0969da", "#afb8c1"


@dataclass(frozen=True)
class Bar:
    label: str
    seconds: float
    speedup: float | None  # None for a peer.


@dataclass(frozen=True)
class Group:
    label: str
    bars: Sequence[Bar]


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(text)}</text>'


def draw(title: str, note: str, groups: Sequence[Group]) -> str:
    longest = max(bar.seconds for group in groups for bar in group.bars)
    parts = [
        _text(_MARGIN, 32, title, 'font-size="17" font-weight="bold"'),
        _text(_MARGIN, 54, note, f'fill="{_FAINT}"'),
    ]
    y = 54
    for group in groups:
        y += _ROW + 10
        parts.append(_text(_MARGIN, y, group.label, 'font-weight="bold"'))
        for bar in group.bars:
            y += _ROW
            width = _BAR_WIDTH * bar.seconds / longest
            colour = _PEER if bar.speedup is None else _WEFT
            parts += [
                _text(_BAR_LEFT - 10, y, bar.label, 'text-anchor="end"'),
                f'<rect x="{_BAR_LEFT}" y="{y - 13}" width="{width:.1f}" height="17" rx="2" '
                f'fill="{colour}"/>',
                _text(_BAR_LEFT + width + 8, y, f"{show_samples([bar.seconds], 1e3)} ms"),
            ]
            if bar.speedup is not None:
                style = f'text-anchor="end" font-weight="bold" fill="{_WEFT}"'
                parts.append(_text(_WIDTH - _MARGIN, y, f"{bar.speedup:.2f}x", style))
    height = y + _MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
            f'viewBox="0 0 {_WIDTH} {height}" role="img" fill="{_INK}" font-size="13" '
            'font-family="Helvetica, Arial, sans-serif">',
            f"<title>{escape(title)}</title>",
            # An opaque ground keeps the text legible on a dark page.
            '<rect width="100%" height="100%" rx="6" fill="#ffffff"/>',
            *parts,
            "</svg>\n",
        ]
    )
