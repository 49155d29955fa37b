"""The shell commands that show, take or publish a run's branch. proofmill runs none of them."""

import logging
import shlex
from dataclasses import dataclass
from pathlib import Path

from proofmill.harness.errors import INFRASTRUCTURE_ERRORS, INPUT_ERRORS
from proofmill.harness.escape_and_fit_text import escape_unprintable, without_closing_keywords
from proofmill.harness.record.result import Result
from proofmill.harness.record.store import BRANCH_FOLDER
from proofmill.harness.report.pull_request import description_path
from proofmill.harness.report.stored_run import load_run
from proofmill.harness.run.request_and_manifest import RunManifest
from proofmill.harness.run.working_tree_base import find_working_tree_commit
from proofmill.harness.run.wrap_by_width import one_line, shorten
from proofmill.sandbox.git.read_repository import Repository, open_repository
from proofmill.sandbox.git.remotes import find_remote
from proofmill.tasks.plan.amendment import written_goal

logger = logging.getLogger(__name__)

_TITLE_WIDTH = 100


@dataclass(frozen=True)
class BranchCommands:
    """The shell commands for a run's branch."""

    see: str
    take: str
    """Merges work that has passed, and switches to any other."""
    uncommitted_start: str | None = None
    """The branch's commit of the user's uncommitted work, unless HEAD has it."""
    open_pull_request: str | None = None


def branch_commands(result: Result, branch: str, repo: Path) -> BranchCommands:
    """Return the commands for a result's branch. They repeat `repo`, the value of --repo."""
    commits = branch
    if result.base:
        commits = f"{result.base[:10]}..{branch}"
    see = _git(repo, "log", "--patch", commits)
    take = _git(repo, "merge" if result.outcome == "passed" else "switch", branch)
    try:
        with open_repository(repo) as repository:
            not_in_head = ["^HEAD"] if repository.commit("HEAD") else []
            start = find_working_tree_commit(repository, f"refs/heads/{branch}", *not_in_head)
            if start:
                take = f"{_adopt_command(repository, result, start, repo)} && {take}"
            publish = _pull_request_command(repository, result, branch, repo)
            return BranchCommands(see, take, start, publish)
    except (*INPUT_ERRORS, *INFRASTRUCTURE_ERRORS):
        logger.info("The repository could not be read for the closing commands", exc_info=True)
        return BranchCommands(see, take)


def _adopt_command(repository: Repository, result: Result, start: str, repo: Path) -> str:
    """Return a command that moves HEAD to the commit of the uncommitted work, and edits no file.

    Git refuses to overwrite uncommitted files, even with what they already hold.
    """
    if result.outcome == "passed":
        # With its old value named, the user's branch does not move if it has gained commits.
        parent = repository.commit(f"{start}^") or ""
        move = _git(repo, "update-ref", "HEAD", start[:12], parent[:12])
    else:
        move = _git(repo, "update-ref", "--no-deref", "HEAD", start[:12])
    return f"{move} && {_git(repo, 'reset', '-q')}"


def _pull_request_command(
    repository: Repository, result: Result, branch: str, repo: Path
) -> str | None:
    """Return the command that pushes the branch and opens its pull request, if it is finished."""
    description = description_path(result)
    is_finished = result.stop == "done" and result.outcome in ("passed", "unresolved")
    if description is None or not is_finished or result.replayed:
        return None
    remote = find_remote(repository.git)
    remote_name = remote.name if remote else "origin"
    create = ["gh", "pr", "create", "--head", branch]
    target = repository.git.maybe("symbolic-ref", "--short", "-q", "HEAD") or ""
    is_pushed = repository.commit(f"refs/remotes/{remote_name}/{target}")
    if is_pushed and not target.startswith(f"{BRANCH_FOLDER}/"):
        create += ["--base", target]
    create += ["--title", _title(description.parent), "--body-file", str(description)]
    if result.outcome != "passed":
        create.append("--draft")
    command = f"{shlex.join(['git', 'push', remote_name, branch])} && {shlex.join(create)}"
    if repo != Path():  # `gh` has no option for the folder.
        return f"(cd {shlex.quote(str(repo.absolute()))} && {command})"
    return command


def _title(folder: Path) -> str:
    """Return the plan's title, or else the spec's, or else that of the first task."""
    plan = load_run(folder).plan
    spec = RunManifest.load(folder).spec
    titles = [plan and plan.title, spec and spec.title]
    if plan:
        titles += [task.title or written_goal(task) for task in plan.tasks]
    title = next((each for each in titles if isinstance(each, str) and each.strip()), folder.name)
    return shorten(without_closing_keywords(escape_unprintable(one_line(title))), _TITLE_WIDTH)


def _git(repo: Path, *args: str) -> str:
    if repo != Path():
        args = ("-C", str(repo), *args)
    return shlex.join(["git", *args])
