"""The book's look, and the figures that more than one chapter draws."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns

# Okabe and Ito's and Paul Tol's colours, which stay apart for colour-blind readers.
MODELS = {"HMM": "#0072B2", "GMM": "#E69F00"}
GENRES = {"orchestral": "#009E73", "electronic": "#CC79A7", "metal": "#444444"}
GENRES |= {"classical": "#009E73", "rock": "#444444", "pop": "#56B4E9"}
SOURCES = {"paper": "#999999", "Emotify": "#332288", "this run": "#D55E00"}
STATES = ["#332288", "#88CCEE", "#CC6677", "#DDCC77", "#117733", "#AA4499", "#44AA99", "#882255"]
STATES += ["#999933", "#BBBBBB"]


def use_style() -> None:
    """Draw all later figures in the book's style, at the width of its page."""
    settings = {
        "figure.figsize": (7.5, 3.2),
        "figure.constrained_layout.use": True,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "image.cmap": "magma",
        "legend.frameon": False,
    }
    sns.set_theme("notebook", "ticks", STATES, "DejaVu Sans", font_scale=0.85, rc=settings)


def genre_colours(genres: Iterable[str]) -> dict[str, str]:
    """A colour for each genre: the book's own, if all are the book's and none would share one."""
    names = sorted(set(genres))
    if len({GENRES.get(name) for name in names} - {None}) == len(names):
        return {name: GENRES[name] for name in names}
    return dict(zip(names, cycle(STATES), strict=False))


def literal(text: str) -> str:
    """A tag or name for a figure's label, kept from being typeset as mathematics."""
    return text.replace("$", r"\$")


def confusion(ax: Any, matrix: pd.DataFrame, title: str) -> None:
    """A confusion matrix in row per cent."""
    sns.heatmap(
        matrix.rename(index=literal, columns=literal),
        ax=ax,
        vmin=0,
        vmax=100,
        cmap="Blues",
        cbar=False,
        square=True,
        annot=len(matrix) <= 12,
        fmt=".1f" if len(matrix) <= 4 else ".0f",
        annot_kws={"size": 8 if len(matrix) <= 6 else 5},
        xticklabels=True,
        yticklabels=True,
    )
    ax.set(title=literal(title), xlabel="predicted (% of row)", ylabel="true")
    ax.tick_params(length=0, labelsize=8 if len(matrix) <= 6 else 6)
    plt.setp(ax.get_xticklabels(), rotation=40, ha="right", rotation_mode="anchor")
    plt.setp(ax.get_yticklabels(), rotation=0)


def durations(ax: Any, settings: pd.DataFrame, stay: float = 0.99) -> None:
    """Flexer's Figure 1: Eq. 7 against Eq. 8, for each `win` and `hop` in milliseconds."""
    for win, hop in settings[["win", "hop"]].drop_duplicates().sort_values("hop").to_numpy():
        d = np.arange(1, 120_000 / hop)
        label = f"window {win:g} ms, hop {hop:g} ms"
        ax.plot(((d - 1) * hop + win) / 1000, stay ** (d - 1) * (1 - stay), label=label)
    ax.set(xlabel="time spent in the state (s)", ylabel="probability of that duration")
    ax.legend()
