"""Sphinx's settings for `make docs`.

The source folder is the repository's root, so a link in a page means the same on the site as it
does in the checkout, and the README is the home page.
"""

import re
import subprocess
from pathlib import Path

from sphinx.application import Sphinx

SITE = Path(__file__).parent
PUBLIC_SECTIONS = (
    "briefdescription detaileddescription innernamespace innerclass typedef enum var func "
    "public-type public-attrib public-static-attrib public-func public-static-func"
)

project = "Plait"
extensions = ["breathe", "myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/**"]
exclude_patterns = [".*", "build", "dist", "docs/site"]
myst_heading_anchors = 3

autodoc_default_options = {"members": True, "undoc-members": True, "inherited-members": True}
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
napoleon_use_ivar = True
default_role = "literal"  # as in Markdown, one backtick marks code

breathe_default_project = "plait"
breathe_domain_by_extension = {"hpp": "cpp"}
breathe_show_include = False
suppress_warnings = ["duplicate_declaration.cpp"]  # every header opens `namespace plait` again

html_theme = "furo"
html_title = "Plait"
html_show_copyright = False
html_copy_source = False
templates_path = ["templates"]
html_additional_pages = {"index": "index.html"}


def run_doxygen(app: Sphinx) -> None:
    """Writes the XML of the public headers, which Breathe reads, beside Sphinx's own cache."""
    output = Path(app.doctreedir) / "doxygen"
    output.mkdir(parents=True, exist_ok=True)
    settings = (SITE / "Doxyfile").read_text() + f'OUTPUT_DIRECTORY = "{output}"\n'
    subprocess.run(["doxygen", "-"], input=settings, text=True, cwd=app.srcdir, check=True)
    app.config.breathe_projects = {"plait": str(output / "xml")}


def skip_foreign_members(
    app: Sphinx, what: str, name: str, member: object, skip: bool, options: object
) -> bool:
    """Leaves out what a class inherits from other libraries, such as PyTorch or `tuple`."""
    home = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return skip or not home.startswith("plait")


def hide_private_members(app: Sphinx, page: str, source: list[str]) -> None:
    """Tells each `doxygenfile` which sections to show, for which Breathe has no global setting."""
    option = f"   :sections: {PUBLIC_SECTIONS}\n"
    source[0] = re.sub(r"(?m)^\.\. doxygenfile::.*\n", lambda line: line[0] + option, source[0])


def add_contents(app: Sphinx, page: str, source: list[str]) -> None:
    """Appends the sidebar's table of contents to the home page, which stays plain Markdown."""
    if page == root_doc:
        source[0] += "\n" + (SITE / "contents.md").read_text()


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", run_doxygen)
    app.connect("autodoc-skip-member", skip_foreign_members)
    app.connect("source-read", hide_private_members)
    app.connect("source-read", add_contents)
