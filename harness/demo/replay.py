"""Runs the whole loop on the bundled app. Only the model's replies are replayed."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from ruamel.yaml import YAML

from proofmill.harness import running
from proofmill.harness.configuration import Request
from proofmill.harness.models.claude import Claude
from proofmill.harness.models.loopback import LoopbackServer, scripted
from proofmill.harness.order import Order
from proofmill.harness.record.events import Emit
from proofmill.harness.record.result import Result
from proofmill.sandbox import cache
from proofmill.sandbox.git import Git, without_redirects
from proofmill.tasks.role_settings import Roles
from proofmill.tasks.spec import load_spec

NOTICE = (
    "No live model takes part in this demo: its replies were written by a model beforehand, with "
    "one fault put in on purpose, and are replayed through the real SDK from a local server. "
    "The sandboxes, git, the app, the browser and every check are real."
)
_HERE = Path(__file__).parent
_IDENTITY = ("-c", "user.name=proofmill", "-c", "user.email=proofmill@localhost")


def run_demo(request: Request, listener: Emit) -> tuple[Path, Result]:
    """The repository is left in the cache folder, to be looked at."""
    repo = Path(tempfile.mkdtemp(prefix="shop-", dir=cache.folder("demos")))
    leftovers = shutil.ignore_patterns("__pycache__", ".*_cache")
    shutil.copytree(_HERE / "project", repo, ignore=leftovers, dirs_exist_ok=True)
    with without_redirects():
        git = Git(repo)
        git("init", "--quiet", "--initial-branch=main")
        git("add", "--all", "--force")
        git(*_IDENTITY, "commit", "--quiet", "--no-gpg-sign", "--message=Add the shop")
    files = sorted((_HERE / "replies").glob("*.yaml"))
    replies = [reply for file in files for reply in YAML(typ="safe").load(file)]
    flags = request.flags | {"roles": Roles().model_dump(), "max_iterations": 5, "review": True}
    with LoopbackServer(scripted(replies)) as server:
        order = Order(
            load_spec(_HERE / "spec.md"),
            open_model=lambda name: Claude(name, api_key=server.key, base_url=server.url),
            replayed=True,
        )
        return repo, running.run(replace(request, repo=repo, flags=flags), order, listener)
