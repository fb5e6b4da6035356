"""The window loop that one would write with rasterio and scikit-learn, for speed/pixels.py to time.

python benchmarks/baselines/sklearn_pixels.py METHOD MODEL.npz STACK.tif MAP.tif

It gets every easy saving: float32 throughout, no work on nodata, the file's own tiles, and the same cheap
compression. It writes the same two Cloud Optimized GeoTIFFs, but draws no preview and adds up no areas.
"""

import contextlib
import sys
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil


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
        profile = source.profile | {
            "count": 1,
            "dtype": "uint8",
            "nodata": 255,
            "compress": "zstd",
            "zstd_level": 1,
        }
        drafts = {f"{out}.{n}.tif": final for n, final in enumerate((out, out[:-3] + "confidence.tif"))}
        with contextlib.ExitStack() as files:
            targets = [files.enter_context(rasterio.open(draft, "w", **profile)) for draft in drafts]
            for _, window in source.block_windows(1):
                block = source.read(window=window)
                valid = np.isfinite(block).all(0)
                codes, percent = np.full((2, *valid.shape), 255, np.uint8)
                if valid.any():
                    probabilities = model.predict_proba(block[:, valid].T)
                    codes[valid], percent[valid] = (
                        probabilities.argmax(1) + 1,
                        100 * probabilities.max(1) + 0.5,
                    )
                for target, values in zip(targets, (codes, percent), strict=True):
                    target.write(values, 1, window=window)
    for draft, final in drafts.items():
        options = {"compress": "deflate", "level": 1, "resampling": "nearest", "num_threads": "all_cpus"}
        with rasterio.Env(COG_TMP_COMPRESSION="NONE"):
            rasterio.shutil.copy(draft, final, driver="COG", **options)


if __name__ == "__main__":
    main(*sys.argv[1:])
