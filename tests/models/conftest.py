import pytest
import torch


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def disturb():
    """Move every parameter that starts at zero, so that gates, shortcuts and residual branches all act."""

    def run(model):
        with torch.no_grad():
            for parameter in model.parameters():
                if not parameter.any():
                    parameter.normal_(std=0.02)
        return model

    return run
