"""Takes an environment's Python and packages from an image, and installs none."""

import json
from typing import Any

from proofmill.sandbox.env.discovery.model import minor_of
from proofmill.sandbox.env.python.declared_deps import name_of
from proofmill.sandbox.env.python.installer import InstalledPackages, write_path_hook
from proofmill.sandbox.exec.client import INSIDE_PACKAGE, inside_source
from proofmill.sandbox.exec.protocol import OLDEST_PYTHON_MINOR, Sandbox, UnsupportedConfig

_SECONDS = 300


def adopt_image_python(sandbox: Sandbox, image: str) -> tuple[str, InstalledPackages]:
    """Let the image's Python find the work folder. Return the project's name, and the packages."""
    layout = sandbox.layout
    # The project's metadata may be among the files that were built in the image.
    sandbox.run(["cp", "-R", f"{layout.env}/setup/work/.", layout.work], timeout=_SECONDS)
    script = inside_source(INSIDE_PACKAGE, "describe_testbed")
    result = sandbox.run([layout.venv_python, "-I", "-B", "-c", script], timeout=_SECONDS)
    try:
        answer: dict[str, Any] = json.loads(result.stdout)
    except ValueError:
        raise UnsupportedConfig(
            f"The Python in the image {image} cannot be used: {result.output[-500:]}"
        ) from None
    if minor_of(answer["python"]) < OLDEST_PYTHON_MINOR:
        raise UnsupportedConfig(
            f"The image {image} has Python {answer['python']}, and proofmill needs "
            f"3.{OLDEST_PYTHON_MINOR} or later."
        )
    write_path_hook(sandbox, answer["site"])
    versions = {name_of(name): version for name, version in answer["versions"].items()}
    installed = InstalledPackages(versions=versions, python=answer["python"])
    return name_of(answer.get("project") or ""), installed
