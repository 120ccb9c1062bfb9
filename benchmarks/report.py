"""Writes benchmark results to docs/."""

from collections.abc import Iterable, Mapping, Sequence

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.timing import format_number
from docs.generate import DOCS, format_table, replace_section


def publish_table(name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, and write it to section `name` of docs/benchmarks.md."""
    page, text = DOCS / "benchmarks.md", format_table(header, rows)
    print(text, end="\n\n", flush=True)
    page.write_text(replace_section(page.read_text(), name, text))


def write_latency_chart(title: str, milliseconds: Mapping[str, tuple[float, float]]) -> None:
    """Write images/speed.svg from the (Rickhouse, Distillery) latency of each operation."""
    chart = Figure(figsize=(8, 0.42 * len(milliseconds) + 1.2), layout="constrained")
    axes, positions = chart.subplots(), range(len(milliseconds))
    for series_index, (label, colour) in enumerate([("Rickhouse", "#b45309"), ("Distillery", "#a8a29e")]):
        times = [pair[series_index] for pair in milliseconds.values()]
        bars = axes.barh(
            [position + 0.4 * series_index - 0.2 for position in positions],
            times,
            0.4,
            label=label,
            color=colour,
        )
        axes.bar_label(bars, list(map(format_number, times)), padding=3, fontsize=8)
    axes.set(xscale="log", xlabel="median milliseconds, on a log scale", title=title, xmargin=0.1)
    axes.set_yticks(positions, list(milliseconds))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "rickhouse"}):
        chart.savefig(DOCS / "images/speed.svg", metadata={"Date": None})
