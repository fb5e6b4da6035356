import subprocess
import sys

import pytest

# Runs a command, and fails if that loaded PyTorch.
SCRIPT = """
import sys
from rszoo.cli import main
try:
    main(sys.argv[1:])
finally:
    assert "torch" not in sys.modules
"""


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("models", "rdn_cbam"),
        ("train rszoo_fast --data my_scnes --out run", "no folder or file my_scnes"),
        ("benchmark --data my_scnes", "no folder or file my_scnes"),
        ("evaluate runs/mnie --data demo", "no model folder runs/mnie"),
        ("predict rszoo_fast.ucm tlies", "tlies cannot be read"),
        ("map rszoo_fast.ucm orhto.tif --out map.tif", "orhto.tif does not exist"),
    ],
)
def test_a_stored_table_or_a_mistyped_path_needs_no_pytorch(words, said, tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, *words.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert said in done.stdout + done.stderr
    assert "Traceback" not in done.stderr


def test_help_groups_the_commands_and_shows_flags_bare(cli):
    sections = cli("--help").out.split("\n\n")
    assert any(part.startswith("Compare models:") and "leaderboard" in part for part in sections)
    assert not any(part.startswith("Other:") for part in sections)
    for command in (["train"], ["pixels", "stack"]):
        text = cli(*command, "--help").out
        assert "--overwrite" in text
        assert "bool" not in text.lower()
