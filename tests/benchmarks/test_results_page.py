from benchmarks.accuracy.results_page import pages


def test_the_published_tables_are_those_of_the_records():
    for path, expected in pages()[0].items():
        assert path.read_text(encoding="utf-8") == expected, "Run python benchmarks/accuracy/results_page.py"
