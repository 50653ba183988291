"""Shares a test's cases between the quick run and CI."""

import pytest


def slow_after(count, cases, *, several_arguments=False):
    """The cases for `parametrize`, with all but the first `count` marked slow."""
    return [
        pytest.param(*(case if several_arguments else [case]), marks=pytest.mark.slow if place >= count else ())
        for place, case in enumerate(cases)
    ]
