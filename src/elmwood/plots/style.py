"""The axes, colours and labels that all plots share."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import matplotlib.axes

Axes: TypeAlias = "matplotlib.axes.Axes"

# Blue and orange stay apart for colour-blind readers.
BLUE, ORANGE, GREY, INK = "#2a6f97", "#d9772b", "#9aa5ad", "#1f2a30"
# In Latin letters; an East Asian character counts as two.
MAX_LABEL_WIDTH = 26
# With these properties, Matplotlib does not take `$` for the start of a formula.
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def new_axes(width: float = 5.4, height: float = 4.2) -> Axes:
    from matplotlib.figure import Figure

    return Figure((width, height), layout="constrained").add_subplot()


def style_axes(ax: Axes, x_title: str, y_title: str, grid: Any = "both") -> Axes:
    """Label the axes, and give them a light frame and grid."""
    ax.set(xlabel=x_title, ylabel=y_title, axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY)
    if grid:
        ax.grid(axis=grid, color=GREY, alpha=0.25, linewidth=0.6)
    return ax


def short_labels(names: Iterable[Any]) -> list[str]:
    """One line for each name. Names that come to look alike are numbered."""
    labels = [_shortened(_one_line(str(name))) for name in names]
    counts = Counter(labels)
    return [f"{text} ({n})" if counts[text] > 1 else text for n, text in enumerate(labels, 1)]


def _one_line(text: str) -> str:
    unprintable = {"Cc", "Cn", "Cs", "Zl", "Zp"}
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in unprintable else c for c in text)


def _shortened(text: str) -> str:
    """Cut out the middle, since long names often differ only at the end."""
    widths = [1 + (unicodedata.east_asian_width(c) in "WF") for c in text]
    if sum(widths) <= MAX_LABEL_WIDTH:
        return text
    head = sum(total <= 0.6 * MAX_LABEL_WIDTH for total in accumulate(widths))
    tail = sum(total <= 0.4 * MAX_LABEL_WIDTH for total in accumulate(reversed(widths)))
    return f"{text[:head]}…{text[-tail:]}"


def legend(ax: Axes, handles: Sequence[Any], names: Iterable[Any], **options: Any) -> None:
    labels = short_labels(names)
    # Given the labels directly, Matplotlib would hide those that start with an underscore.
    texts = ax.legend(handles, [""] * len(labels), frameon=False, **options).get_texts()
    for text, label in zip(texts, labels, strict=True):
        text.set(text=label, **PLAIN_TEXT)
