"""Land-cover classification of single pixels, from a Landsat product to an assessed map."""

from typing import TYPE_CHECKING

from rszoo.lazy import lazy_exports

if TYPE_CHECKING:
    from rszoo.imagery.products.stacking import stack as stack
    from rszoo.pixels.analysis import analyze as analyze
    from rszoo.pixels.assessment import assess as assess
    from rszoo.pixels.classifying import classify as classify
    from rszoo.pixels.comparison import compare as compare
    from rszoo.pixels.methods import create_classifier as create_classifier
    from rszoo.pixels.model import load_model as load_model
    from rszoo.pixels.training import train as train

__all__, __getattr__, __dir__ = lazy_exports(__name__, __file__)
