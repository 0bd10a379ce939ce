"""Draw the pictures of docs/models.md into docs/images. They are diagrams: no model is run."""

from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

IMAGES = Path(__file__).resolve().parent.parent / "docs/images"
BLUE, ORANGE, GREEN, PINK = "#0072B2", "#B35900", "#007A59", "#B0508A"
GREY, INK, LINE = "#6B7078", "#22262B", "#A9AEB5"
FILLS = {BLUE: "#DDECF6", ORANGE: "#FCE8CC", GREEN: "#D9F0E8", PINK: "#F6E2EE", GREY: "#F1F2F4"}

Point = tuple[float, float]


class Node(NamedTuple):
    label: str
    parent: int
    place: Point


# "The dog chases a ball", in the order of decoding.
TREE = [
    Node("ROOT", -1, (2.0, 4)),
    Node("S", 0, (2.0, 3)),
    Node("NP", 1, (0.7, 2)),
    Node("The", 2, (0.1, 1)),
    Node("dog", 2, (1.3, 1)),
    Node("VP", 1, (3.3, 2)),
    Node("chases", 5, (2.6, 1)),
    Node("NP", 5, (4.0, 1)),
    Node("a", 7, (3.4, 0)),
    Node("ball", 7, (4.6, 0)),
]
PHRASES = {node.parent for node in TREE}

# Each word with its pieces from google-bert/bert-base-german-cased, its head and its relation.
WORDS = [
    ("Der", ["Der"], 1, "det"),
    ("Hund", ["Hund"], 2, "nsubj"),
    ("jagt", ["ja", "##gt"], None, "root"),
    ("einen", ["einen"], 4, "det"),
    ("Ball", ["Ball"], 2, "obj"),
]


def box(axes: Axes, place: Point, text: str, colour: str, style: str = "plain") -> None:
    """A label in a frame, which is "plain", "solid" or "dashed"."""
    fill = {"plain": FILLS[colour], "solid": colour, "dashed": "white"}[style]
    frame = {"boxstyle": "round,pad=0.35", "fc": fill, "ec": colour}
    frame["ls"] = "--" if style == "dashed" else "-"
    ink = "white" if style == "solid" else colour
    axes.text(*place, text, ha="center", va="center", color=ink, size=11, bbox=frame)


def arrow(
    axes: Axes, start: Point, end: Point, colour: str = LINE, bend: float = 0, gap: float = 13
) -> None:
    style = {"arrowstyle": "-|>", "color": colour, "shrinkA": gap, "shrinkB": gap, "lw": 1.3}
    axes.annotate("", end, start, arrowprops=style | {"connectionstyle": f"arc3,rad={bend}"})


def canvas(axes: Axes, across: Point, up: Point) -> Axes:
    axes.set(xlim=across, ylim=up)
    axes.axis("off")
    return axes


def open_slots(step: int) -> list[int]:
    """The nodes still to come whose parent and left sibling are among the first `step`."""
    slots = {}
    for number in range(step + 1, len(TREE)):
        if TREE[number].parent <= step:
            slots.setdefault(TREE[number].parent, number)
    return [*slots.values()]


def draw_node(axes: Axes, number: int, text: str, colour: str, style: str) -> None:
    node = TREE[number]
    if number:
        line = "--" if style == "dashed" else "-"
        axes.plot(*zip(node.place, TREE[node.parent].place), color=LINE, lw=1.2, ls=line)
    box(axes, node.place, text, colour, style)


def draw_steps() -> Figure:
    figure = Figure(figsize=(10, 7.5), layout="constrained")
    for step, axes in enumerate(figure.subplots(3, 3).flat, 1):
        canvas(axes, (-0.6, 5.3), (-0.6, 4.6))
        axes.text(-0.5, 4, f"Step {step}", va="center", color=INK, size=12, weight="bold")
        for number, node in enumerate(TREE[: step + 1]):
            colour = GREY if not number else ORANGE if number in PHRASES else BLUE
            draw_node(axes, number, node.label, colour, "solid" if number == step else "plain")
        for number in open_slots(step):
            draw_node(axes, number, " ? ", GREY, "dashed")
    return figure


def draw_inputs() -> Figure:
    figure = Figure(figsize=(10, 2.7), layout="constrained")
    readers = [
        ("The ancestral LSTM has read", [0, 1, 5], GREEN),
        ("The fraternal LSTM has read\n(with the syntactic connection)", [2], PINK),
        ("The word context has read", [3, 4], BLUE),
    ]
    for (title, read, colour), axes in zip(readers, figure.subplots(1, 3)):
        canvas(axes, (-0.9, 4.6), (0.5, 5.6))
        axes.text(1.85, 5.5, title, ha="center", va="top", color=colour, size=11)
        for number, node in enumerate(TREE[:6]):
            look = (colour, "solid") if number in read else (GREY, "plain")
            draw_node(axes, number, node.label, *look)
        draw_node(axes, 6, " ? ", GREY, "dashed")
    return figure


def draw_graph_model() -> Figure:
    figure = Figure(figsize=(10, 5.6), layout="constrained")
    axes = canvas(figure.subplots(), (-2.6, 7.6), (-0.4, 6.1))
    pieces = ["[CLS]", *(piece for _, parts, _, _ in WORDS for piece in parts), "[SEP]"]
    rows = {
        0: "1. BERT gives each\n    piece a state",
        1.2: "2. A word's vector is the\n    mean of its pieces",
        2.9: "3. Graph attention mixes\n    neighbours in the parse",
        5.1: "4. The decoder attends\n    to pieces and words",
    }
    axes.invert_yaxis()
    for y, text in rows.items():
        axes.text(-2.6, y, text, va="center", color=INK, size=10.5)
    for x, piece in enumerate(pieces):
        box(axes, (x, 0), piece, BLUE)
    places, first = [], 1
    for word, parts, _, _ in WORDS:
        places.append(x := first + (len(parts) - 1) / 2)
        for piece in range(first, first + len(parts)):
            arrow(axes, (piece, 0), (x, 1.2), gap=15)
        box(axes, (x, 1.2), word, GREY)
        box(axes, (x, 2.9), word, GREEN)
        first += len(parts)
    for x, (_, _, head, relation) in zip(places, WORDS):
        arrow(axes, (x, 1.2), (x, 2.9), GREEN)
        if head is not None:
            other = places[head]
            arrow(axes, (other, 1.2), (x, 2.9), GREEN, gap=17)
            arrow(axes, (x, 1.2), (other, 2.9), GREEN, gap=17)
            side = 1 if x > other else -1
            start = other + 0.2 * side
            arrow(axes, (start, 3.12), (x, 3.12), GREY, 0.7 * side, gap=3)
            apex = (x + start) / 2, 3.14 + 0.4 * abs(x - start)
            backing = {"fc": "white", "ec": "none", "pad": 1}
            axes.text(*apex, relation, ha="center", va="center", color=GREY, bbox=backing)
    states = [(piece, BLUE) for piece in pieces] + [(word, GREEN) for word, *_ in WORDS]
    xs = [-0.35 + 0.63 * index for index in range(len(states))]
    for x, (text, colour) in zip(xs, states):
        frame = {"boxstyle": "round,pad=0.3", "fc": FILLS[colour], "ec": colour}
        axes.text(x, 5.1, text, ha="center", va="center", color=colour, size=9.5, bbox=frame)
    groups = [
        (xs[:8], "8 piece states, from row 1", BLUE),
        (xs[8:], "5 word states, from row 3", GREEN),
    ]
    for span, text, colour in groups:
        axes.plot([span[0] - 0.25, span[-1] + 0.25], [5.45, 5.45], color=colour, lw=1.2)
        axes.text((span[0] + span[-1]) / 2, 5.7, text, ha="center", va="center", color=colour)
    return figure


if __name__ == "__main__":
    for name, draw in {
        "steps": draw_steps,
        "inputs": draw_inputs,
        "sgbc": draw_graph_model,
    }.items():
        draw().savefig(IMAGES / f"concepts-{name}.png", dpi=110)
