import functools
from typing import Annotated, Any

import typer

import rszoo
from rszoo.cli._output import JsonFlag, run


def command(
    folder: Annotated[str, typer.Argument(help="A model folder, as `rszoo train` writes.")],
    repo_id: Annotated[str, typer.Argument(help="The repository on the Hugging Face Hub: owner/name.")],
    public: Annotated[bool, typer.Option("--public", help="Let everyone see it. Default: private.")] = False,
    with_places: Annotated[
        bool, typer.Option("--with-places", help="Also upload where on Earth the training images lie.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Upload a model and its card to the Hugging Face Hub."""
    run(rszoo.publish, dict(locals()), functools.partial(_show, public=public))


def _show(result: dict[str, Any], public: bool) -> None:
    print(f"Published to {result['url']}, which is {'private' if result['private'] else 'public'}.")
    if public and result["private"]:
        print("It was private before, and stays so until you change that in its settings.")
    print(f"Load it as {result['model']}.")
