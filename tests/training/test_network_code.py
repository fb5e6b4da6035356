import subprocess
import sys

import pytest
import torch

import rszoo
from rszoo.training.network_code import code_digest

NETWORK = """
import torch

GAIN = 2

def squash(x):
    return x.relu()

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.drop = torch.nn.Dropout(0.1)

    def forward(self, x):
        return self.drop(squash(x)) * GAIN  # a comment
"""


def digest_of(source):
    exec(source, names := {"__name__": "a_notebook"})
    return code_digest(names["Net"]())


@pytest.mark.parametrize(("old", "new"), [("relu", "tanh"), ("= 2", "= 3"), ("0.1", "0.2"), (" * ", " + ")])
def test_an_edit_that_keeps_every_shape_changes_the_digest(old, new):
    assert digest_of(NETWORK.replace(old, new)) != digest_of(NETWORK)


def test_comments_and_other_processes_do_not():
    assert digest_of("\n\n" + NETWORK.replace("a comment", "another")) == digest_of(NETWORK)
    program = (
        "import rszoo; from rszoo.training.network_code import code_digest;"
        "print(code_digest(rszoo.create_model('rdn_cbam')))"
    )
    model = rszoo.create_model("rdn_cbam").eval()
    model(torch.zeros(1, 3, 32, 32))
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == code_digest(model)


def test_an_edited_network_gets_a_new_record(tmp_path, tints, monkeypatch):
    from rszoo.models.rszoo_fast import Fast

    def run():
        options = {"recipe": "scratch", "epochs": 1, "image_size": 32, "repeats": 1, "precision": "float32"}
        rszoo.benchmark("rszoo_fast", tints, out=tmp_path, **options)
        return len(list(tmp_path.glob("*/*.json")))

    assert run() == run() == 1
    monkeypatch.setattr(Fast, "last_map", lambda self, maps: maps[-1].relu())
    assert run() == 2


def test_trained_weights_load_in_training_mode_like_any_timm_model(namer):
    for model in (rszoo.create_model("rszoo_fast.ucm", pretrained=True), rszoo.create_model(namer)):
        assert all(layer.training for layer in model.modules())
