"""The benchmark checks each query against `predict`. No test depends on a measured time."""

import sys

from benchmarks.sql_export import main


def test_it_measures_what_is_installed_and_skips_the_rest(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    main(["--scale", "0.01", "--repeats", "1"])
    printed = capsys.readouterr().out
    assert printed.count("DuckDB: skipped") == printed.count("MB, written in") == 3
