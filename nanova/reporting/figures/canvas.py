"""What all figures share: their panels, colours, labels and file formats."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7")  # Okabe and Ito's, for colour-blind readers.
BLUE, ORANGE, GREEN = PALETTE[:3]
GREY = "#999999"
MAX_INPUTS = 12  # In one figure.
LABEL_WIDTH = 26  # In characters.
_PANEL_INCHES = (3.6, 2.9)


class NotebookFigure(Figure):
    """A figure that a notebook can show without pyplot, which would keep every figure alive."""

    def _repr_png_(self) -> bytes:
        return render(self)


class PlainLogFormatter(LogFormatter):
    """Writes 0.02, where Matplotlib would first load its parser of formulas to typeset 2 × 10⁻²."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and f"{x:g}"


def create_panels(
    count: int, columns: int = 4, title: str = "", size: tuple[float, float] | None = None
) -> tuple[Figure, list[Axes]]:
    """Create a figure with a grid of panels.

    Parameters
    ----------
    count
        The number of panels.
    columns
        The most panels in one row.
    title
        Plain text above them all.
    size
        The width and height in inches. By default they follow from the grid.
    """
    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    size = size or (max(5, _PANEL_INCHES[0] * columns), _PANEL_INCHES[1] * rows + 0.4)
    figure = NotebookFigure(figsize=size, layout="constrained")
    figure.suptitle(escape(title), wrap=True)
    axes = [figure.add_subplot(rows, columns, n + 1) for n in range(count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def escape(text: object) -> str:
    """Escape text, so that Matplotlib does not read it as a formula."""
    return str(text).replace("$", r"\$")


def wrap_label(text: object, width: int = LABEL_WIDTH) -> str:
    """Escape text, and break it into lines that fit beside one panel."""
    return escape(textwrap.fill(str(text), width))


def strongest_note(n_inputs: int, max_shown: int = MAX_INPUTS) -> str:
    """Return the end of a title that says so, if a figure cannot show all the inputs."""
    return f" (the {max_shown} strongest of {n_inputs} inputs)" if n_inputs > max_shown else ""


def laid_out(figure: Figure) -> Figure:
    """Freeze the figure's layout. Otherwise each rendering computes it again, and draws everything twice."""
    with _ignore_missing_glyphs():
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
    with rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
    return figure


def render(figure: Figure, file_format: str = "png") -> bytes:
    """Return the figure's file. In SVG, text stays text, so a browser draws letters that Matplotlib lacks."""
    buffer = io.BytesIO()
    with rc_context({"svg.fonttype": "none"}), _ignore_missing_glyphs():
        figure.savefig(buffer, format=file_format, dpi=130)
    return buffer.getvalue()


@contextmanager
def _ignore_missing_glyphs() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield
