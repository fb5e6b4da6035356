import functools
import json

import pytest

import rszoo
from rszoo import RszooError


@pytest.fixture(params=["command", "python"])
def run(request, cli):
    """Call a command or its twin. Either way the result is the JSON document, and a refusal is raised."""

    def command(name, *arguments, **options):
        for key, value in options.items():
            text = ",".join(map(str, value)) if isinstance(value, list) else value
            arguments += (f"--{key.replace('_', '-')}", text)
        result = cli(*name.split(), *arguments, "--json")
        if result.code:
            assert result.code == 1 and "Error: " in result.err, result.err
            raise RszooError(result.err.partition("Error: ")[2])
        return json.loads(result.out)

    def python(name, *arguments, **options):
        document = functools.reduce(getattr, name.split(), rszoo)(*arguments, **options)
        if document.get("problems"):  # `check` returns what its command exits on
            raise RszooError("\n".join(document["problems"]))
        return document

    return {"command": command, "python": python}[request.param]
