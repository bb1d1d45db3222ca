"""The order and size of the folders. import-linter reads only Python files, so not the kernels."""

import re
import tomllib
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAX_FILES = 35
IMPORT = re.compile(r'^\s*(?:from |c?import |#include "|cdef extern from ")skdisc[./](\w+)', re.M)


@pytest.mark.skipif(not (ROOT / "skdisc").is_dir(), reason="needs the source tree")
def test_imports_point_down():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    layers = project["tool"]["importlinter"]["contracts"][0]["layers"]
    depth = {name: i for i, layer in enumerate(layers) for name in layer.split(" | ")}
    imports = [
        (path.relative_to(ROOT).parts[1], imported)
        for pattern in ("*.pyx", "*.pxd", "*.pyi", "*.h")
        for path in ROOT.glob(f"skdisc/**/{pattern}")
        for imported in IMPORT.findall(path.read_text("utf-8"))
        if imported != path.relative_to(ROOT).parts[1]
    ]
    assert imports
    assert [(folder, to) for folder, to in imports if depth[to] <= depth[folder]] == []


def test_no_folder_has_too_many_files_to_take_in():
    sizes = Counter(
        path.parent.relative_to(ROOT).as_posix()
        for top in ("skdisc", "tests", "benchmarks")
        for path in (ROOT / top).rglob("*")
        if path.suffix in (".py", ".pyi", ".pyx", ".pxd", ".h")
    )
    assert sizes
    assert {folder: size for folder, size in sizes.items() if size > MAX_FILES} == {}
