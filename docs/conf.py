"""Sphinx settings. ``make docs`` builds the manual, and executes the notebooks."""

import re
from importlib import metadata

project = "sklearn_gwas"
version = release = metadata.version("sklearn-gwas")
extensions = ["myst_nb", "sphinx.ext.autodoc", "numpydoc"]
exclude_patterns = ["_build", "results/*.md", "**/.ipynb_checkpoints"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

# A cache would not notice that the package has changed.
nb_execution_mode = "force"
nb_execution_timeout = 300  # a cold run compiles the kernels
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_show_tb = True
nb_output_stderr = "remove"

default_role = "literal"
add_module_names = False
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator, BaseException",
    "exclude-members": "get_metadata_routing, set_output, set_fit_request, set_transform_request",
}
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "pydata_sphinx_theme"
html_title = project
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["manual.css"]
templates_path = ["_templates"]
html_sidebars = {"**": ["contents"]}
html_theme_options = {"navbar_center": []}


def _absolute_values(app, what, name, obj, options, lines):
    """A docstring's |z| is an absolute value, which reStructuredText takes for a substitution."""
    lines[:] = [re.sub(r"(?<![`\\])\|(\w+)\|", r"\\|\1\\|", line) for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", _absolute_values)
