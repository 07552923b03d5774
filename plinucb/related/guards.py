"""Checks on the surveyed methods' sizes."""

from plinucb.layout import Layout

LARGEST_STATE = 4e9
"""The most bytes in a state that grows in step with N."""
LARGEST_SQUARE = 2.56e8
"""The most bytes in a state that grows as N squared, where a round's time does too."""


def check_memory(name: str, layout: Layout, n_bytes: float, limit: float, advice: str = "") -> None:
    """Refuse a state that is too large, before any memory is taken."""
    if n_bytes > limit:
        raise ValueError(
            f"n_contexts={layout.n_contexts:,} with dim={layout.dim:,} is too large for {name}: "
            f"it would take {n_bytes / 1e6:,.0f} MB, and the limit is {limit / 1e6:,.0f} MB{advice}"
        )
