"""Cross-validate the candidate settings of the default network, on a training table alone.

python benchmarks/accuracy/pixels_settings.py data/statlog/sat.trn
"""

import argparse

from sklearn.model_selection import StratifiedKFold, cross_val_score

from rszoo.pixels import create_classifier
from rszoo.pixels.pixel_table import read_pixel_table

CANDIDATES = [("bpn-edbd", {"lr": 1.0}), ("bpn-edbd", {"lr": 2.0}), ("bpn", {"lr": 1.0})]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    samples = read_pixel_table(parser.parse_args().table)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    for method, settings in CANDIDATES:
        classifier = create_classifier(method, **settings)
        scores = cross_val_score(classifier, samples.features, samples.labels, cv=folds, error_score="raise")
        print(f"{method} {settings}: {scores.mean():.2%} ± {scores.std(ddof=1):.2%}", flush=True)


if __name__ == "__main__":
    main()
