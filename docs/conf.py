"""Sphinx's settings. The build needs no network."""

import importlib
from typing import Any

from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util.logging import getLogger

import skdisc

PUBLIC_MODULES = ["skdisc"]
PUBLIC_MODULES += [f"skdisc.{name}" for name in ("nn", "inspection", "export", "io", "dask")]

project = "skdisc"
release = skdisc.__version__

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "py:obj"
myst_heading_anchors = 3

autodoc_typehints = "none"  # the docstrings give the types
numpydoc_show_class_members = False

html_static_path = ["_static"]
html_show_copyright = False
html_theme_options = {"page_width": "1200px", "body_max_width": "none"}


def skip_sklearn_plumbing(app: Sphinx, what: str, name: str, *_: Any) -> bool | None:
    """These inherited docstrings link to labels in scikit-learn's own manual."""
    routes = name.startswith("set_") and name.endswith("_request")
    return True if routes or name in ("get_metadata_routing", "set_output") else None


def check_public_names(app: Sphinx, env: BuildEnvironment) -> None:
    documented = {entry[0] for entry in env.get_domain("py").get_objects()}
    for module in PUBLIC_MODULES:
        for name in importlib.import_module(module).__all__:
            if f"{module}.{name}" not in documented and name != "__version__":
                getLogger(__name__).warning("%s.%s is missing from docs/api.rst", module, name)


def setup(app: Sphinx) -> None:
    app.connect("autodoc-skip-member", skip_sklearn_plumbing)
    app.connect("env-check-consistency", check_public_names)
