import numpy as np
import pytest

from rszoo import pixels
from rszoo.imagery.sources import ImagerySource
from rszoo.pixels import gaussians
from rszoo.pixels.analysis import band_covariance, rank_triples
from tests.geodata import write_raster, write_vectors


def test_the_optimum_index_factor(tmp_path):
    values = np.array([[1, 2, 3, 4, 9], [2, 1, 4, 3, np.nan], [4, 1, 2, 2, 9], [7] * 5], "f4")[:, None] + 1e6
    names = list("abcd")
    covariance = band_covariance(ImagerySource(write_raster(tmp_path / "a.tif", values, names)), names)
    assert rank_triples(covariance, names, names) == [{"bands": list("abc"), "oif": pytest.approx(3.159210)}]


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        (gaussians.bhattacharyya, 0.8241575),
        (gaussians.jeffries_matusita, 1.1227913),
        (gaussians.divergence, 7.6428571),
        (gaussians.transformed_divergence, 1.2306505),
    ],
)
def test_the_measures_of_separability(measure, expected):
    a = gaussians.Gaussian(np.zeros(2), np.eye(2))
    b = gaussians.Gaussian(np.array([3, 1]), np.array([[2, 0.5], [0.5, 1]]))
    assert (measure(a, b), measure(b, a)) == pytest.approx((expected, expected), abs=1e-7)


def test_only_classes_that_overlap_are_flagged(scene, tmp_path):
    names = ["<script>$a$", "<script>$a$", *scene.names[2:]]
    report = pixels.analyze(
        scene.stack, write_vectors(tmp_path / "a.gpkg", scene.shapes, {"c": names}), out=tmp_path / "r"
    )
    assert [pair["classes"] for pair in report["separability"] if pair["flagged"]] == [
        ["<script>$a$", "crop"]
    ]
    assert report["correlations"] == pytest.approx(np.corrcoef(scene.values.reshape(5, -1)))
    assert [row["bands"] for row in report["oif"]] == [["green", "red", "nir"]]
    assert "<script>$" not in (tmp_path / "r/report.html").read_text()
    assert (tmp_path / "r/signatures.png").exists()
