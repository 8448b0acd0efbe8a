"""Draws cache size against KL divergence as an SVG, with a line for each family and tail."""

import math
from dataclasses import dataclass
from itertools import groupby

WIDTH, HEIGHT = 720, 440
LEFT, RIGHT, TOP, BOTTOM = 70, 700, 20, 390
COLOURS = {0: "#777777", 128: "#0072b2", 1024: "#d55e00", 2048: "#009e73"}


@dataclass(frozen=True)
class Point:
    cache: str
    tail: int
    mib: float
    divergence: float

    def line(self) -> tuple[bool, int]:
        return self.cache.startswith("kvarn"), self.tail


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "#333") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def plot(points: list[Point]) -> str:
    points = [point for point in points if point.divergence > 0]
    powers = [math.log10(point.divergence) for point in points]
    lowest, highest = math.floor(min(powers)), math.ceil(max(powers))
    largest = max(point.mib for point in points) * 1.08
    tick = 10 ** math.floor(math.log10(largest / 1.5))

    def x_of(mib: float) -> float:
        return LEFT + (RIGHT - LEFT) * mib / largest

    def y_of(divergence: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (math.log10(divergence) - lowest) / (highest - lowest)

    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>']
    for power in range(lowest, highest + 1):
        y = y_of(10**power)
        parts.append(f'<path d="M{LEFT} {y:.0f}H{RIGHT}" stroke="#ddd"/>')
        parts.append(text(LEFT - 6, y + 4, f"1e{power}", "end"))
    for step in range(math.ceil(largest / tick)):
        parts.append(text(x_of(step * tick), BOTTOM + 18, f"{step * tick:g}"))
    parts.append(text((LEFT + RIGHT) / 2, HEIGHT - 10, "Cache size, MiB"))
    parts.append(f'<g transform="rotate(-90)">{text(-BOTTOM / 2, 18, "Mean KL divergence")}</g>')
    ordered = sorted(points, key=lambda point: (point.line(), point.mib))
    for (is_kvarn, tail), members in groupby(ordered, Point.line):
        spots = [(x_of(p.mib), y_of(p.divergence), p.cache) for p in members]
        path = " ".join(f"{x:.0f},{y:.0f}" for x, y, _ in spots)
        style = f'stroke="{COLOURS[tail]}"' + ("" if is_kvarn else ' stroke-dasharray="4 4"')
        parts.append(f'<polyline points="{path}" fill="none" {style}/>')
        for x, y, cache in spots:
            parts.append(f'<circle cx="{x:.0f}" cy="{y:.0f}" r="3" fill="{COLOURS[tail]}"/>')
            if is_kvarn:
                parts.append(text(x - 6, y + 12, cache, "end", COLOURS[tail]))
            else:
                parts.append(text(x + 6, y - 2, cache, "start", COLOURS[tail]))
    legend = [(f"tail {tail}", colour) for tail, colour in COLOURS.items()]
    for row, (words, colour) in enumerate([*legend, ("solid: KVarN; dashed: blocks", "#333")]):
        parts.append(text(RIGHT, TOP + 18 * (row + 1), words, "end", colour))
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}"'
    return "\n".join([f'{opening} font-family="sans-serif" font-size="12">', *parts, "</svg>\n"])
