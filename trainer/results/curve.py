"""Draws the loss curve, with Pillow because the trainer image does not promise matplotlib."""

import math
from pathlib import Path
from statistics import fmean

from PIL import Image, ImageDraw, ImageFont

Points = list[tuple[int, float]]

WIDTH, HEIGHT = 1800, 1000
LEFT, RIGHT, TOP, BOTTOM = 150, WIDTH - 70, 130, HEIGHT - 130
MAX_POINTS = 300


def ticks(highest: float, smallest_gap: float) -> list[float]:
    """Round numbers from zero to the highest value or just past it."""
    rough = max(highest / 8, smallest_gap)
    power = 10.0 ** math.floor(math.log10(rough))
    gap = min(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [gap * index for index in range(max(math.ceil(highest / gap), 1) + 1)]


def draw_curve(path: Path, title: str, training: Points, held_out: Points) -> None:
    size = math.ceil(len(training) / MAX_POINTS)
    groups = [training[start : start + size] for start in range(0, len(training), size)]
    training = [(group[-1][0], fmean(loss for _, loss in group)) for group in groups]
    steps = ticks(training[-1][0], 1)
    # A reward can be below zero.
    values = [value for _, value in training + held_out]
    lowest = min(math.floor(min(values)), 0)
    losses = [lowest + tick for tick in ticks(max(values) - lowest, 1e-6)]

    def place(step: float, loss: float) -> tuple[float, float]:
        height = (loss - lowest) / (losses[-1] - lowest)
        return LEFT + (RIGHT - LEFT) * step / steps[-1], BOTTOM - (BOTTOM - TOP) * height

    image = Image.new("RGB", (WIDTH, HEIGHT), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(30)
    draw.text((LEFT, 45), title, "black", ImageFont.load_default(36), "lm")
    draw.text(((LEFT + RIGHT) / 2, HEIGHT - 45), "step", "black", font, "mm")
    for loss in losses:
        draw.line([place(0, loss), place(steps[-1], loss)], "#dddddd", 2)
        draw.text((LEFT - 20, place(0, loss)[1]), f"{loss:g}", "black", font, "rm")
    for step in steps:
        draw.text((place(step, 0)[0], BOTTOM + 35), f"{step:,.0f}", "black", font, "mm")

    label = "training" if size == 1 else f"training (mean of {size} steps)"
    legend_x = float(LEFT)
    for name, points, colour, radius in ((label, training, "#2166ac", 3), ("held-out", held_out, "#d95f02", 9)):
        if not points:
            continue
        draw.line([place(*point) for point in points], colour, 4, "curve")
        for x, y in (place(*point) for point in points):
            draw.ellipse((x - radius, y - radius, x + radius, y + radius), colour)
        draw.text((legend_x, 95), name, colour, font, "lm")
        legend_x += draw.textlength(name, font) + 50
    # Pillow does not smooth lines, so the image is drawn at twice the size and then shrunk.
    image.reduce(2).save(path)
