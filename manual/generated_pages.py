"""A MkDocs hook for the pages that have no file in docs/: the README, changelog and reference."""

import re
from pathlib import Path

import typer
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import occamlab
from occamlab.cli import app

ROOT = Path(__file__).parents[1]
SOURCE = Path(occamlab.__file__).parent
PACKAGES = [name for name in occamlab.__all__ if (SOURCE / name).is_dir()]
MODULES = ["occamlab", *(f"occamlab.{name}" for name in PACKAGES)]


def on_config(config: MkDocsConfig) -> None:
    reference = config.nav[-1]["Reference"]
    reference[1:1] = [
        {"Command line": "commands.md"},
        {"Python": [{module: f"reference/{module}.md"} for module in MODULES]},
    ]


def on_files(files: Files, config: MkDocsConfig) -> None:
    pages = {
        "index.md": root_page("README.md"),
        "CHANGELOG.md": root_page("CHANGELOG.md"),
        "commands.md": commands_page(),
        **{f"reference/{module}.md": module_page(module) for module in MODULES},
    }
    for path, content in pages.items():
        files.append(File.generated(config, path, content=content))


def root_page(name: str) -> str:
    return re.sub(r"\]\(docs/", "](", (ROOT / name).read_text(encoding="utf-8"))


def commands_page() -> str:
    group = typer.main.get_command(app)
    parent = typer.Context(group, info_name="occamlab", terminal_width=84)
    sections = [
        f"## occamlab {name}\n\n```text\n"
        f"{command.get_help(typer.Context(command, parent, info_name=name))}\n```"
        for name, command in group.commands.items()
    ]
    return "\n\n".join(["# Command line", *sections])


def module_page(module: str) -> str:
    if module != "occamlab":
        return f"::: {module}\n    options: {{heading_level: 1, show_root_full_path: true}}"
    names = [name for name in occamlab.__all__ if name not in PACKAGES]
    return "\n\n".join(["# `occamlab`", *(f"::: occamlab.{name}" for name in names)])
