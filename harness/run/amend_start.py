"""Finds the commit that an amending run builds on, whether or not the earlier work is merged."""

from dataclasses import dataclass

from proofmill.evaluators.codes import Code
from proofmill.evaluators.verdict import Verdict
from proofmill.harness.record.state_from_events import RunState
from proofmill.harness.record.store import BRANCH_FOLDER, branch_name
from proofmill.sandbox.git.read_repository import Repository
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.plan.standing import path_of

_MAX_COMMITS = 500
_PLAIN_PATCH = ("-U0", "--no-ext-diff", "--no-textconv", "--no-renames", "--no-color")


@dataclass(frozen=True)
class StartingPoint:
    """Where an amending run starts."""

    commit: str | None
    """What it builds on."""
    base: str | None
    """What its work is compared with."""
    settled_tasks: list[str]
    """The earlier tasks whose finished work is in the base."""
    description: str


def find_start(
    repository: Repository, run: str, state: RunState, plan: Plan, own_start: str | None
) -> StartingPoint:
    """Return HEAD if the run's work is merged into it, and otherwise the tip of the run's branch.

    `own_start` is the commit that the run itself built on.
    """
    assert state.started is not None
    head = repository.commit("HEAD")
    finished = list(state.landed)
    tip, name = _find_tip(repository, run, state, own_start)
    # Looking at the branch is not accepting its work, as a merge is.
    is_checked_out = name == repository.git.maybe("branch", "--show-current")
    if tip is None or (
        head and not is_checked_out and _is_merged(repository, run, state, tip, head)
    ):
        return StartingPoint(head, head, finished, "HEAD")
    if name is None and head and _has_changed_same_files(repository, tip, head):
        # The branch is gone, and its work seems to have been merged in another form.
        return StartingPoint(head, head, finished, "HEAD")

    description = name or f"commit {tip[:10]}"
    has_commits = state.tip is not None
    if has_commits and _is_clean(state.kept, plan):
        return StartingPoint(tip, tip, finished, description)
    # As part of the base, a weakened test or a new error would count as old, and be excused.
    base = state.started.base
    settled: list[str] = []
    for task in map(state.task, state.on_branch):
        if _is_clean(task.best.verdict, plan):
            base = task.commit
            settled = finished[: finished.index(task.key) + 1] if task.finished else settled
    if base and not _is_ancestor(repository, base, tip):  # The person has rebased the branch.
        base = repository.git.maybe("merge-base", tip, head or tip)
    findings = state.kept.findings if state.kept else []
    if tip == state.tip and any(finding.code == Code.OUT_OF_SCOPE for finding in findings):
        # A scope is compared with the start of its task, so such work cannot be built on.
        return StartingPoint(base, base, settled, f"{description}, less its last task")
    return StartingPoint(tip, base, settled, description)


def _find_tip(
    repository: Repository, run: str, state: RunState, own_start: str | None
) -> tuple[str | None, str | None]:
    """Return the latest commit of the run's work, with the name of its branch if it has one."""
    branch = branch_name(run)
    tip = repository.commit(f"refs/heads/{branch}")
    if tip:
        return tip, branch
    recorded = state.tip or own_start
    tip = repository.commit(recorded) if recorded else None
    head = repository.commit("HEAD")
    if tip is None or state.tip is None or (head and _is_ancestor(repository, tip, head)):
        return tip, None
    holders = repository.git(
        "for-each-ref", f"--contains={tip}", "--format=%(refname:lstrip=2)", "refs/heads"
    )
    renamed = [name for name in holders.split() if not name.startswith(f"{BRANCH_FOLDER}/")]
    if len(renamed) == 1:
        return repository.commit(f"refs/heads/{renamed[0]}"), renamed[0]
    return tip, None


def _is_merged(repository: Repository, run: str, state: RunState, tip: str, head: str) -> bool:
    """Return whether HEAD has the work: by a merge, a squash or a rebase."""
    if _is_ancestor(repository, tip, head):
        return True
    git = repository.git
    fork = git.maybe("merge-base", tip, head)
    if fork is None or fork == head:
        return False
    since = (f"--max-count={_MAX_COMMITS}", f"{fork}..{head}")
    if not any(line.startswith("+") for line in git("cherry", head, tip).splitlines()):
        return True
    if _has_same_patch(repository, fork, tip, since):
        return True
    if tip != state.tip:  # What follows shows nothing of the commits that a person added.
        return False
    trailer = f"--grep=Proofmill-Run: {run}"
    if git("log", "--format=%H", "--fixed-strings", trailer, *since):
        return True
    if state.checks_name is None:
        return False
    path = repository.prefix + path_of(state.checks_name)
    checks = git.maybe("rev-parse", "--verify", "-q", f"{tip}:{path}")
    is_new = checks != git.maybe("rev-parse", "--verify", "-q", f"{fork}:{path}")
    return bool(checks and is_new and git("log", "--format=%H", f"--find-object={checks}", *since))


def _has_same_patch(repository: Repository, fork: str, tip: str, since: tuple[str, ...]) -> bool:
    """Return whether one of these commits makes the whole change from `fork` to `tip`."""
    git = repository.git
    paths = _changed_paths(repository, fork, tip)
    if not paths:
        return False

    def patch_id(old: str, new: str) -> str:
        patch = git.maybe("diff-tree", "-p", *_PLAIN_PATCH, old, new) or ""
        return git("patch-id", "--stable", stdin=f"{patch}\n".encode(errors="surrogateescape"))

    wanted = patch_id(fork, tip)
    one_path = f":(top,literal){min(paths)}"
    for commit in git("rev-list", "--no-merges", "--min-parents=1", *since, "--", one_path).split():
        is_alike = _changed_paths(repository, f"{commit}^", commit) == paths
        if is_alike and patch_id(f"{commit}^", commit) == wanted:
            return True
    return False


def _has_changed_same_files(repository: Repository, tip: str, head: str) -> bool:
    fork = repository.git.maybe("merge-base", tip, head) or repository.empty_tree
    return _changed_paths(repository, fork, tip) <= _changed_paths(repository, fork, head)


def _changed_paths(repository: Repository, old: str, new: str) -> set[str]:
    return set(repository.git.fields("diff-tree", "-r", "-z", "--name-only", old, new))


def _is_ancestor(repository: Repository, commit: str, of: str) -> bool:
    return repository.git.maybe("merge-base", "--is-ancestor", commit, of) is not None


def _is_clean(verdict: Verdict | None, plan: Plan) -> bool:
    """Return whether only the plan's items, which are tried anew, stand against the work."""
    if verdict is None:
        return False
    items = {item.key for item in plan.items}
    others = [check for check in verdict.checks if check.key not in items]
    return not any(check.blocks_pass for check in others)
