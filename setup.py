"""Builds the Cython kernels.

SKDISC_OPENMP=0 builds without threads. SKDISC_DEBUG=1 adds bounds checks and debug symbols,
and optimises less.
"""

import multiprocessing
import os
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError

PACKAGE = Path("skdisc")
DEBUG = os.environ.get("SKDISC_DEBUG") == "1"
BUILD = "build/debug" if DEBUG else "build/release"
SHARED = "skdisc._core.cython_utility"  # Cython's memoryviews, compiled once for all the kernels
INCLUDE = re.compile(r'#include "(.+)"')
OPENMP_PROBE = "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n"
NO_OPENMP = """
*** skdisc is being built WITHOUT OpenMP: every kernel will run on one thread.
*** Use a compiler that has it (macOS: `brew install libomp`, then name its folders in
*** CPPFLAGS and LDFLAGS) and install again. skdisc.show_versions() reports the result.
"""


class BuildKernels(build_ext):
    def run(self) -> None:
        if self.inplace:  # pip would build in a new folder each time, and so compile everything
            self.build_lib = f"{BUILD}/lib"
        super().run()

    def build_extensions(self) -> None:
        msvc = self.compiler.compiler_type == "msvc"
        # Without fused multiply-adds, every instruction set rounds alike.
        flags = ["/O2"] if msvc else ["-fno-math-errno", "-ffp-contract=off"]
        if not msvc:
            flags += ["-O1", "-g"] if DEBUG else ["-O3", "-g0"]
        compile_flags, link_flags = self.find_openmp(msvc)
        for extension in self.extensions:
            extension.extra_compile_args += flags + compile_flags
            extension.extra_link_args += link_flags
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()

    def find_openmp(self, msvc: bool) -> tuple[list[str], list[str]]:
        """The first compiler and linker flags that build an OpenMP program."""
        candidates = [(["-fopenmp"], ["-fopenmp"]), (["-Xpreprocessor", "-fopenmp"], ["-lomp"])]
        if msvc:
            candidates = [(["/openmp"], [])]
        if os.environ.get("SKDISC_OPENMP") == "0":
            candidates = []
        for compile_flags, link_flags in candidates:
            with tempfile.TemporaryDirectory() as folder:
                source = Path(folder, "probe.c")
                source.write_text(OPENMP_PROBE)
                try:
                    objects = self.compiler.compile(
                        [str(source)], output_dir=folder, extra_postargs=compile_flags
                    )
                    self.compiler.link_executable(
                        objects,
                        "probe",
                        output_dir=folder,
                        extra_postargs=link_flags + os.environ.get("LDFLAGS", "").split(),
                    )
                except CCompilerError:
                    continue
            return compile_flags, link_flags
        print(NO_OPENMP, file=sys.stderr)
        return [], []


def included_headers(paths: list[str]) -> set[str]:
    """The package's headers among these files, and those that they include in turn."""
    found = {path for path in paths if path.endswith(".h") and path.startswith(PACKAGE.name)}
    for header in list(found):
        found |= included_headers(INCLUDE.findall(Path(header).read_text("utf-8")))
    return found


def cythonized() -> list[Extension]:
    options = {
        "include_dirs": [".", np.get_include()],
        "define_macros": [("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
    }
    kernels = [
        Extension(".".join(source.with_suffix("").parts), [source.as_posix()], **options)
        for source in sorted(PACKAGE.rglob("*.pyx"))
    ]
    extensions = cythonize(
        [*kernels, Extension(SHARED, [], **options)],
        build_dir=BUILD,
        shared_utility_qualified_name=SHARED,
        # A process that is spawned, not forked, would run this file again.
        nthreads=os.cpu_count() if multiprocessing.get_start_method() == "fork" else 0,
        compiler_directives={
            "language_level": 3,
            "boundscheck": DEBUG,
            "initializedcheck": DEBUG,
            "wraparound": False,
            "cdivision": True,
            # No kernel is pickled, and none needs its functions to bind like Python's.
            "auto_pickle": False,
            "binding": False,
        },
    )
    for extension in extensions:
        paths = [Path(os.path.relpath(path)).as_posix() for path in extension.depends]
        extension.depends = sorted(included_headers(paths))
    # The longest first, so that no core is left with one at the end.
    return sorted(extensions, key=lambda extension: -os.path.getsize(extension.sources[0]))


setup(cmdclass={"build_ext": BuildKernels}, ext_modules=cythonized())
