"""Recipes, the training loop, the feature cache and evaluation."""

import contextlib
from collections.abc import Callable
from contextvars import ContextVar

# What the training loop runs inside. Only the command line, which owns its process, sets this.
around_descent: ContextVar[Callable[[], contextlib.AbstractContextManager]] = ContextVar(
    "around_descent", default=contextlib.nullcontext
)
