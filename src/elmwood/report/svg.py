"""A plot as SVG that can stand inside an HTML page."""

import io
import re
import warnings
from collections.abc import Callable

from elmwood.plots.style import INK, Axes

STYLE = {
    # Text stays text, which the browser draws in any script and the reader can search.
    "svg.fonttype": "none",
    "svg.hashsalt": "elmwood",
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], INK),
}


def render_svg(draw: Callable[[], Axes]) -> str:
    """Call `draw` in Matplotlib's default style, and return its figure as an SVG element."""
    from matplotlib import style

    buffer = io.StringIO()
    with style.context(["default", STYLE]), warnings.catch_warnings():
        # Matplotlib only measures the text here.
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing|Matplotlib currently does not")
        figure = draw().figure.figure
        figure.savefig(buffer, format="svg", transparent=True)
    # Users' text is escaped, so these patterns meet only Matplotlib's own tags.
    body = buffer.getvalue().partition("</metadata>")[2]
    body = re.sub(r"<style.*?</style>", "", re.sub(r'<g id="[^"]*"', "<g", body))
    width, height = 72 * figure.get_size_inches()
    return f'<svg viewBox="0 0 {width:g} {height:g}" style="max-width: {1.1 * width:g}pt">{body}'
