"""Progress bars."""

from typing import Any

from tqdm import tqdm


def progress_bar(label: str, total: float, wanted: bool) -> "tqdm[Any]":
    """A bar on standard error that shows only on a terminal, and only once the work is long."""
    return tqdm(
        desc=label,
        total=total,
        disable=None if wanted else True,
        delay=1,
        leave=False,
        bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}",
    )
