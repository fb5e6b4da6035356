import json

import pytest

import rszoo
from rszoo.bench import model_list
from rszoo.outputs.files import read_json

COSTS = read_json(model_list.COSTS)["costs"]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "poep_alexnet")) for name in COSTS]
)
def test_the_shipped_counts_are_current(name):
    assert model_list.count(name) == COSTS[name], "run python -m rszoo.bench.model_list"


def test_a_model_without_a_shipped_count_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(model_list, "COSTS", tmp_path / "costs.json")
    model_list.COSTS.write_text('{"source": "", "costs": {}}')
    assert rszoo.model_table("poep_alexnet")[0]["params"] == COSTS["poep_alexnet"]["params"]


def test_the_command(cli):
    rows = {row["model"]: row for row in json.loads(cli("models", "--json").out)["models"]}
    assert list(rows) == rszoo.list_models()
    assert rows["rdn_cbam"]["params"] == 7_846_173
    assert rows["poep_ensemble"]["weights"] == ["tv_in1k", "no_alexnet", "ucm"]
    table = cli("models", "rdn*").out
    assert "7.85" in table and "lie_glnet" not in table
    assert "Did you mean rdn_cbam" in cli("models", "rdn_cbm").err


def test_the_shipped_table_is_current():
    stored = read_json(model_list.COSTS)
    current = model_list.source_digest(), model_list.registered()
    assert (stored["source"], stored["models"]) == current, "run python -m rszoo.bench.model_list"
