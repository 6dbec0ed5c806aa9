"""How the notebooks summarise a result for each song, and show an experiment's code.

Results and `artists` are matched by their index, and every interval resamples the artists.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from IPython.display import display

from hmmusic import evaluation
from hmmusic.studies import verdicts


def contrast(gap: pd.Series, artists: pd.Series, level: float = 95) -> pd.Series:
    """A paired difference: its mean `gain` from `low` to `high`, and the sign test's n and p."""
    low, high = evaluation.mean_interval(gap, artists.loc[gap.index], level)
    # Rounding keeps a tie a tie when a gap is a sum of fractions.
    test = evaluation.sign_test(gap.round(6), np.zeros(len(gap)))
    return pd.Series(
        {"gain": gap.mean(), "low": low, "high": high, "n": test.n, "p": test.p}
    )


def contrasts(
    gaps: Mapping[Any, pd.Series], artists: pd.Series, level: float = 95
) -> pd.DataFrame:
    """A row of `contrast` for each named difference."""
    rows = [contrast(gap, artists, level) for gap in gaps.values()]
    return pd.DataFrame(rows, pd.Index(list(gaps)))


def interval(test: pd.Series, spec: str = "+z.1f") -> str:
    """A contrast's interval in words, with its ends in the format `spec`."""
    return verdicts.interval(test.low, test.high, spec.replace("z", ""))


def lead(test: pd.Series) -> str:
    """A contrast's gain, with its interval in brackets."""
    return f"{test.gain:+z.1f} ({interval(test)})"


def p_value(test: pd.Series) -> str:
    """A contrast's p, to three places."""
    return f"{test.p:.3f}" if test.p >= 0.001 else "< 0.001"


def dots(
    ax: Any,
    shares: pd.DataFrame,
    artists: pd.Series | None = None,
    *,
    colour: str,
    shift: float = 0,
    hollow: bool = False,
    **style: Any,
) -> np.ndarray:
    """A dot at each column's mean. With `artists`, draw and return the 95 % intervals too."""
    rows, ends = np.arange(shares.shape[1]), np.empty((0, 2))
    if artists is not None:
        whose = artists.loc[shares.index]
        ends = np.array(
            [evaluation.mean_interval(shares[name], whose) for name in shares]
        )
        ax.hlines(rows + shift, *ends.T, color=colour, linewidth=1)
    paint = (
        {"c": "white", "edgecolors": colour, "zorder": 3}
        if hollow
        else {"color": colour}
    )
    ax.scatter(shares.mean(), rows + shift, **paint, **style)
    ax.set_yticks(rows, shares.columns)
    return ends


def source(*functions: Callable[..., Any]) -> None:
    """Show these functions as they stand in their files."""
    text = "\n\n".join(inspect.getsource(inspect.unwrap(f)) for f in functions)
    # JupyterLab and the book each colour a Markdown code block in their own theme.
    display({"text/markdown": f"```python\n{text}```", "text/plain": text}, raw=True)
