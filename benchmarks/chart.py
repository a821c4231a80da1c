"""Corbie's speed over each peer's, as bars on either side of a tie."""

from pathlib import Path

from benchmarks.model import Result
from benchmarks.report import number

_AHEAD, _BEHIND, _INK, _GRID = "#2a7ab0", "#d1783a", "#222222", "#e4e4e4"


def draw(results: list[Result], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter, NullLocator

    bars = [
        (f"{result.title.replace('`', '')}  ·  {verdict.peer}", verdict.lead, verdict.lead_wanted)
        for result in results
        for verdict in result.verdicts
        if verdict.lead
    ]
    figure = Figure(figsize=(10, 1.3 + 0.3 * len(bars)), layout="constrained")
    axes = figure.subplots()
    axes.set_xscale("log")
    for place, (_, lead, wanted) in enumerate(bars):
        axes.barh(place, lead - 1, left=1, height=0.62, color=_AHEAD if lead >= 1 else _BEHIND)
        if wanted:
            axes.plot(wanted, place, "|", color=_INK, markersize=15, mew=2, label="target")
        words = f"{number(lead)}x as fast" if lead >= 1 else f"{number(1 / lead)}x as slow"
        axes.text(1.01, place, words, transform=axes.get_yaxis_transform(), va="center", size=9)
    reach = [0.5, 2, *(value for bar in bars for value in bar[1:] if value)]
    axes.set_xlim(min(reach) / 1.3, max(reach) * 1.3)
    axes.set_ylim(len(bars) - 0.3, -0.7)
    axes.set_yticks(range(len(bars)), [bar[0] for bar in bars], fontsize=9, parse_math=False)
    axes.axvline(1, color=_INK, linewidth=1)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(axis="x", color=_GRID)
    axes.set_axisbelow(True)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set_title("Corbie's speed over each peer's (log scale)", loc="left", fontweight="bold")
    if marks := axes.get_legend_handles_labels()[0]:
        figure.legend(handles=marks[:1], loc="upper right", frameon=False)
    # The salt and the missing date make the same results give the same file.
    with rc_context({"svg.hashsalt": "corbie", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
