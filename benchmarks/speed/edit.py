"""`proofmill check` after a one-line edit to a real package, with its caches warm.

The packages are source releases, fetched when this runs. Every edit is a new one, so no result can
be recalled. The baseline runs pytest, mypy and ruff in a new container, on the same image.
"""

import re
import sys
import tarfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from cold import archive, docker_run, image_for
from measuring import PROOFMILL, Row, commit_all, in_turns, must, seconds

_ROUNDS = 5
_PACKAGES = {"marshmallow==4.4.0": "src/marshmallow/utils.py", "h11==0.16.0": "h11/_util.py"}
_IN_TURN = "python -m pytest -q && (mypy .; ruff check .; true)"


def _unpack(release: str, folder: Path) -> Path:
    only_source = f"--no-binary={release.partition('==')[0]}"
    must(sys.executable, "-m", "pip", "download", "--no-deps", only_source, "-d", folder, release)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as packed:
        packed.extractall(folder / "source", filter="data")
    (repo,) = (folder / "source").iterdir()
    commit_all(repo)
    return repo


def _compare(repo: Path, module: Path) -> list[float]:
    image, numbers, original = image_for(repo), count(), module.read_text()

    def edit() -> None:
        module.write_text(f"{original}\n\nREVISION = {next(numbers)}\n")

    def warm() -> float:
        edit()
        return seconds(lambda: must(PROOFMILL, "check", "--base", "main", cwd=repo))

    def cold() -> float:
        edit()
        files, said = archive(repo, {}), []
        taken = seconds(lambda: said.append(docker_run(image, files, _IN_TURN)))
        if not re.search(r"(checked|found in) \d+ source files", said[0]):
            sys.exit(f"mypy did not get through the package:\n{said[0][-2000:]}")
        return taken

    return in_turns(_ROUNDS, warm, cold)


def measure(folder: Path) -> Iterator[Row]:
    for release, module in _PACKAGES.items():
        repo = _unpack(release, folder / release)
        what = f"`check` after an edit to {release.replace('==', ' ')}"
        yield Row(what, *_compare(repo, repo / module), "s", "faster", 1.5)
