"""What all figures share: their panels, colours and labels."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sized
from contextlib import contextmanager

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7")  # Okabe and Ito's, for colour-blind readers.
BLUE, ORANGE, GREY = *PALETTE[:2], "#999999"
MAX_INPUTS = 12  # In one figure.
LABEL_WIDTH = 26
_PANEL_INCHES = (3.6, 2.9)


class Sheet(Figure):
    """A figure that a notebook can show without pyplot, which would keep every figure alive."""

    def _repr_png_(self) -> bytes:
        return render(self)


def create_panels(count: int, columns: int = 4, title: str = "") -> tuple[Figure, list[Axes]]:
    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    size = (max(5, _PANEL_INCHES[0] * columns), _PANEL_INCHES[1] * rows + 0.4)
    figure = Sheet(figsize=size, layout="constrained")
    figure.suptitle(plain(title), wrap=True)
    axes = [figure.add_subplot(rows, columns, n + 1) for n in range(count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plain(text: object) -> str:
    """Text that Matplotlib will not read as a formula."""
    return str(text).replace("$", r"\$")


def label(text: object) -> str:
    """Plain text, in lines that fit beside one panel."""
    return plain(textwrap.fill(str(text), LABEL_WIDTH))


def laid_out(figure: Figure) -> Figure:
    """Fix the figure's layout. Each rendering would work it out anew, and draw everything twice."""
    with _any_letters():
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
    with rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
    return figure


def render(figure: Figure, file_format: str = "png") -> bytes:
    """The figure's file. In SVG, text stays text, so a browser draws letters that Matplotlib lacks."""
    with rc_context({"svg.fonttype": "none"}), _any_letters():
        figure.savefig(buffer := io.BytesIO(), format=file_format, dpi=130)
    return buffer.getvalue()


@contextmanager
def _any_letters() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def of_how_many(inputs: Sized) -> str:
    """The end of a title, if a figure cannot show all these inputs."""
    return f" (the {MAX_INPUTS} strongest of {len(inputs)} inputs)" if len(inputs) > MAX_INPUTS else ""
