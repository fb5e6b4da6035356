"""A model zoo and benchmark for classifying aerial and satellite imagery.

Everything is imported on first use, so that ``import rszoo`` does not load PyTorch.
"""

import os
from typing import TYPE_CHECKING

from rszoo.errors import RszooError as RszooError
from rszoo.lazy import lazy_exports

if TYPE_CHECKING:
    from rszoo import models as models
    from rszoo import ops as ops
    from rszoo import optim as optim
    from rszoo import pixels as pixels
    from rszoo.bench.grid import benchmark as benchmark
    from rszoo.bench.leaderboard import leaderboard as leaderboard
    from rszoo.bench.model_list import model_table as model_table
    from rszoo.data.check import check as check
    from rszoo.inference.classifier import Classifier as Classifier
    from rszoo.inference.classifier import Prediction as Prediction
    from rszoo.inference.explaining import explain as explain
    from rszoo.inference.maps.mapping import map_raster as map_raster
    from rszoo.inference.predicting import predict as predict
    from rszoo.models.factory import create_model as create_model
    from rszoo.models.factory import list_models as list_models
    from rszoo.runtime.onnx.exporting import export as export
    from rszoo.runtime.optimizing import optimize as optimize
    from rszoo.training.evaluation import evaluate as evaluate
    from rszoo.training.frozen.reviewing import review as review
    from rszoo.training.run import train as train
    from rszoo.weights.publishing import publish as publish

__version__ = "0.2.0"

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# Without this, `datasets` reports each load from the Hub to a download counter.
os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
__all__, __getattr__, __dir__ = lazy_exports(__name__, __file__)
