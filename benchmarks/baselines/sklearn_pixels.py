"""The window loop that one would write with rasterio and scikit-learn, for speed/pixels.py to time.

python benchmarks/baselines/sklearn_pixels.py METHOD MODEL.npz STACK.tif MAP.tif

It gets every easy saving: float32 throughout, no work on nodata, the file's own tiles, and the same cheap
compression. It draws no preview and adds up no areas.
"""

import sys
from typing import Any

import numpy as np
import rasterio


def load(method: str, saved: Any) -> Any:
    """The scikit-learn estimator that computes what the rszoo model does."""
    if method == "max-likelihood":
        from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

        classes = len(np.unique(saved["labels"]))
        model = QuadraticDiscriminantAnalysis(priors=np.full(classes, 1 / classes, np.float32), tol=0)
        return model.fit(saved["features"], saved["labels"])
    from sklearn.neural_network import MLPClassifier

    first, second = saved["first"], saved["second"]
    model = MLPClassifier((len(first),), activation="logistic")
    model.partial_fit(saved["features"], saved["labels"], classes=np.unique(saved["labels"]))
    weights = first[:, :-1] * saved["scale"].T  # with the standardisation folded in, at no cost a pixel
    model.coefs_ = [weights.T.copy(), second[:, :-1].T.copy()]
    model.intercepts_ = [first[:, -1] - weights @ saved["centre"][:, 0], second[:, -1].copy()]
    return model


def main(method: str, model_path: str, stack: str, out: str) -> None:
    model = load(method, np.load(model_path))
    with rasterio.open(stack) as source:
        profile = {
            **source.profile,
            "count": 1,
            "dtype": "uint8",
            "nodata": 255,
            "compress": "deflate",
            "zlevel": 1,
        }
        with rasterio.open(out, "w", **profile) as target:
            for _, window in source.block_windows(1):
                block = source.read(window=window)
                valid = np.isfinite(block).all(0)
                codes = np.full(valid.shape, 255, np.uint8)
                if valid.any():
                    codes[valid] = model.predict(block[:, valid].T) + 1
                target.write(codes, 1, window=window)


if __name__ == "__main__":
    main(*sys.argv[1:])
