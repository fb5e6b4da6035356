"""Rank the published results: ``python benchmarks/leaderboard.py [RESULTS_DIR] [--out DIR] [--json]``."""

import argparse
from pathlib import Path

from rszoo.cli import main

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Run `rszoo leaderboard`, by default on benchmarks/results.")
    parser.add_argument("results_dir", nargs="?", default=str(Path(__file__).parent / "results"))
    parser.add_argument("--out", help="write Markdown, CSV, LaTeX and HTML to this folder")
    parser.add_argument("--json", action="store_true", help="print one JSON document and nothing else")
    options = parser.parse_args()
    flags = (["--out", options.out] if options.out else []) + (["--json"] if options.json else [])
    main(["leaderboard", options.results_dir, *flags])
