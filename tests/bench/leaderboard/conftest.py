import itertools

import pytest

from rszoo.bench.records import Record, write_record


@pytest.fixture
def results(tmp_path):
    (tmp_path / "results").mkdir()
    return tmp_path / "results"


@pytest.fixture
def add(results, runs):
    """Write a record into `results`."""
    numbers = itertools.count()

    def write(label, oas=(0.9,), file=None, **changes):
        fields = {
            "model": label,
            "label": label,
            "data": "ucm",
            "data_fingerprint": "f0",
            "classes": 21,
            "protocol": "split-first",
            "train_ratio": 0.8,
            "track": "probe",
            "recipe": {"name": "probe"},
            "runs": runs(oas),
            "params": 4_200_000,
            "gmacs": 0.22,
            "image_size": 224,
            "batch_size": 32,
            "precision": "float32",
            "runtime": "torch",
            "device": "cpu",
            "hardware": "Some CPU",
            "samples_per_s": 100,
            "samples_per_s_quartiles": (90, 110),
            "latency_ms": 12,
            "peak_memory_mb": 300,
            "command": "rszoo benchmark",
            "versions": {},
            "commit": None,
            "date": "2026-01-01",
        }
        write_record(results / (file or f"{next(numbers)}.json"), Record(**fields | changes))

    return write
