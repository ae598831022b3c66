"""What all plots share."""

from matplotlib.axes import Axes

BLUE, GREY = "#1f6fb2", "#666666"


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(text: object) -> str:
    """Keeps Matplotlib from reading a column name as a formula."""
    return str(text).replace("$", r"\$")
