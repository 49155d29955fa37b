"""Private. The prompts, as Markdown templates in this folder."""

from importlib import resources

from jinja2 import StrictUndefined, Template

from proofmill.evaluators.wording import clip
from proofmill.sandbox.tree import Tree

_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
_INSTRUCTIONS_LIMIT = 30_000


def render(name: str, **values: object) -> str:
    source = resources.files(__name__).joinpath(f"{name}.md").read_text("utf-8")
    template = Template(source, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    return str(template.render(**values)).strip()


def project_instructions(tree: Tree) -> tuple[str, str] | None:
    """The name and text of the file in which the repository addresses agents."""
    for name in _INSTRUCTION_FILES:
        if text := tree.text(name).strip():
            return name, clip(text, _INSTRUCTIONS_LIMIT)
    return None
