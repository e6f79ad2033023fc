"""Reserved against used quota over time, as a small SVG."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import Any

import matplotlib
from matplotlib.figure import Figure

# Text stays text, and the same samples give the same file.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "usher", "font.size": 9}
_STEP_SECONDS = 20


def draw(runs: Mapping[str, Sequence[Any]], quota: int, path: Path) -> None:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(7.5, 3.6), layout="constrained")
        for axes, (title, samples) in zip(figure.subplots(len(runs), sharex=True), runs.items(), strict=True):
            seconds = [
                list(each) for _, each in groupby(samples, lambda sample: sample.seconds // _STEP_SECONDS)
            ]
            times, reserved, used = (
                [fmean(getattr(sample, field) for sample in second) for second in seconds]
                for field in ("seconds", "reserved", "used")
            )
            axes.fill_between(times, reserved, color="#f2b880", linewidth=0, label="Reserved but unused")
            axes.fill_between(times, used, color="#2b6cb0", linewidth=0, label="Used by a driver or a task")
            axes.set_title(f"{title}: all finished after {samples[-1].seconds:,.0f} s", loc="left")
            axes.set(ylabel="CPUs", ylim=(0, quota + 2), yticks=(0, quota // 2, quota))
            axes.spines[["top", "right"]].set_visible(False)
            axes.margins(x=0)
        axes.set_xlabel("Seconds since the jobs were submitted")
        figure.axes[0].legend(loc="upper right", frameon=False)
        figure.savefig(path, metadata={"Date": None, "Creator": None})
