"""What MkDocs needs to build the site from pages that also read well in the repository."""

import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent


def on_files(files, config):
    """Each example becomes a page, since the site holds nothing from outside docs/."""
    for script in sorted((ROOT / "examples").rglob("*.py")):
        path = script.relative_to(ROOT)
        page = f"# {path.as_posix()}\n\n````python\n{script.read_text('utf-8')}````\n"
        files.append(File.generated(config, path.with_suffix(".md").as_posix(), content=page))
    return files


def on_page_markdown(markdown, **_):
    markdown = re.sub(r"\]\(\.\./(examples/[\w/]+)\.py\)", r"](\1.md)", markdown)
    return re.sub(r"^::: stratagp\.(\w+)$", _as_users_write_it, markdown, flags=re.MULTILINE)


def _as_users_write_it(match):
    name = match[1]
    options = [f"heading: sg.{name}", f"toc_label: sg.{name}"]
    if (ROOT / "src/stratagp" / name).is_dir() or (ROOT / f"src/stratagp/{name}.py").exists():
        options.append("heading_level: 2")
    else:
        options.append("inherited_members: true")
    return f"{match[0]}\n    options:" + "".join(f"\n      {option}" for option in options)


class Tidy(griffe.Extension):
    def on_class_members(self, *, cls, **_):
        """Leave out class constants, and settings that the signature already shows."""
        for name, member in list(cls.members.items()):
            if member.is_alias or not member.is_attribute or member.docstring:
                continue
            field = member.annotation is not None and "instance-attribute" in member.labels
            if not (field or name.endswith("_") or "property" in member.labels):
                del cls.members[name]
