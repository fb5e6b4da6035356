"""The command line. Each public module here is one command, and defines a `command`.

A `command` is a function, or a Typer app for a group. It imports its work inside its body, so that
``rszoo --help`` loads no numerical library.
"""

import importlib
import pkgutil
import sys
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from rszoo import RszooError, __version__, training
from rszoo.cli._allocator import keeping_freed_memory
from rszoo.cli._paths import checking_paths

_JOBS = {
    "Use a model": ["predict", "map", "explain", "models"],
    "Train your own": ["check", "review", "train", "evaluate", "pixels"],
    "Compare models": ["benchmark", "leaderboard"],
    "Share a model": ["export", "publish"],
}


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Models and benchmarks for classifying aerial and satellite imagery."""


class _GroupedByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        others = [name for name in self.commands if all(name not in names for names in _JOBS.values())]
        for job, names in (_JOBS | {"Other": others}).items():
            if names:
                with formatter.section(job):
                    formatter.write_dl([(name.ljust(11), self.commands[name].help or "") for name in names])


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=_GroupedByJob,
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            command = importlib.import_module(f"{__name__}.{module.name}").command
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=module.name)
            else:
                app.command(module.name)(checking_paths(command))
    return app


def main(arguments: list[str] | None = None) -> None:
    # Pillow warns of an image that rszoo is about to refuse in its own words.
    warnings.filterwarnings("ignore", "Image size .* decompression bomb")
    own_process = training.around_descent.set(keeping_freed_memory)
    try:
        build_app()(arguments, prog_name="rszoo")
    except (RszooError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    finally:
        training.around_descent.reset(own_process)
