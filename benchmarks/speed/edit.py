"""`proofmill check` after a one-line edit to a real package, with its caches warm.

The packages are source releases, fetched when this runs. Every edit is a new one, so no result can
be recalled. The baseline runs pytest, mypy and ruff in a new container, on the same image.
"""

import re
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path

from cold import archive, docker_run, image_for
from measuring import PROOFMILL, Row, commit_all, in_turns, must, new_numbers, seconds

_ROUNDS = 5
# The release, a module, the function that gets a new line, and the target.
_CASES = {
    "marshmallow 4.4.0": ("marshmallow==4.4.0", "src/marshmallow/utils.py", "def get_value(", 1.5),
    "h11 0.16.0, which has a setup.py": ("h11==0.16.0", "h11/_util.py", "def bytesify(", None),
}
_IN_TURN = "python -m pytest -q && (mypy .; ruff check .; true)"


def unpack(release: str, folder: Path) -> Path:
    only_source = f"--no-binary={release.partition('==')[0]}"
    must(sys.executable, "-m", "pip", "download", "--no-deps", only_source, "-d", folder, release)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as packed:
        packed.extractall(folder / "source", filter="data")
    (repo,) = (folder / "source").iterdir()
    commit_all(repo)
    return repo


def _compare(repo: Path, module: Path, function: str) -> list[float]:
    image, numbers, original = image_for(repo), new_numbers(), module.read_text()
    end = f"{original}\n\n".index("\n\n\n", original.index(function))
    last_line = original.rindex("\n    return ", 0, end)

    def edit() -> None:
        added = f"\n    _ = {next(numbers)}"
        module.write_text(original[:last_line] + added + original[last_line:])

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
    for name, (release, module, function, target) in _CASES.items():
        repo = unpack(release, folder / release)
        times = _compare(repo, repo / module, function)
        yield Row(f"`check` after an edit to {name}", *times, "s", "faster", target)
