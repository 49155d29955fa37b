"""`--from-working-tree`: commits the user's uncommitted work, as the base of a run."""

from collections.abc import Callable

from proofmill.evaluators.formatting import join_truncated, pluralize
from proofmill.harness.record.store import ATTEMPT_REFS
from proofmill.harness.run.withhold_plan import holds_hidden_checks
from proofmill.sandbox.git.read_and_write_trees import WHOLE_REPOSITORY
from proofmill.sandbox.git.read_repository import Repository, open_repository
from proofmill.sandbox.git.tree import Tree
from proofmill.sandbox.git.worktree import commit_tree
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.spec.model import Spec

_TRAILER = "Proofmill-Base"
_MESSAGE = f"""Add the uncommitted work that the run started from

{_TRAILER}: working tree
"""
_MAX_NAMED = 20


def commit_working_tree(
    repository: Repository, source: Spec | Plan, say: Callable[[str], None]
) -> str | None:
    """Return a new commit on top of HEAD that holds the working tree, or HEAD if that is clean.

    No ref moves, and the user's files and index stay as they are. Ignored files are left out, and
    so are uncommitted files that hold hidden checks.
    """
    if repository.git("ls-files", "--unmerged"):
        raise InputError(
            "The working tree has unresolved conflicts. Resolve them and `git add` the files, or "
            "leave out --from-working-tree."
        )
    whole = repository.with_view(WHOLE_REPOSITORY)
    head = whole.commit("HEAD")
    committed = whole.tree(head)
    # A repository that has taken a snapshot keeps nothing that it stores, so another one takes it.
    with open_repository(repository.top, view=WHOLE_REPOSITORY) as reader:
        files = reader.tree(reader.snapshot())
        changed = committed.differences(files)
        _refuse_filtered_files(whole, changed)
        left_out = _left_out(whole, source, files, changed)
        tree = whole.write_tree(head, files.overlay({p: committed.get(p) for p in left_out}))
        left_out |= dict.fromkeys(reader.edited_submodules(), "it is a submodule")

    for path, reason in list(left_out.items())[:_MAX_NAMED]:
        say(f"Your uncommitted work on {path} is left out: {reason}.")
    taken = committed.differences(whole.tree(tree))
    if not taken:
        return head
    say(
        f"Starting from your uncommitted work on {pluralize(len(taken), 'file')}, as a commit of "
        f"its own: {join_truncated(taken, _MAX_NAMED)}."
    )
    return commit_tree(whole.git, tree, head, _MESSAGE)


def keep_base(repository: Repository, base: str | None, run: str) -> None:
    """Keep `git gc` from removing a run's base, until its attempts build on it."""
    if base and base != repository.commit("HEAD"):
        repository.git("update-ref", f"{ATTEMPT_REFS}/{run}", base)


def release_base(repository: Repository, run: str) -> None:
    """Remove the ref that `keep_base` may have made, for a run that will never have an attempt."""
    ref = f"{ATTEMPT_REFS}/{run}"
    if repository.commit(ref):
        repository.git("update-ref", "-d", ref)


def _left_out(
    repository: Repository, source: Spec | Plan, files: Tree, changed: list[str]
) -> dict[str, str]:
    """Return the changed paths that must not be committed, each with the reason."""
    plan = source if isinstance(source, Plan) else None
    reasons = {}
    for path in changed:
        if repository.off_limits(path):
            reasons[path] = repository.off_limits(path)
        elif path in files and holds_hidden_checks(files[path], plan):
            reasons[path] = "it holds hidden checks"
    return reasons


def _refuse_filtered_files(repository: Repository, paths: list[str]) -> None:
    """Raise InputError if git would store one of the files through a filter other than LFS.

    We run no filter, so a file that git-crypt would encrypt would be committed in the clear.
    """
    listing = "\0".join(paths).encode(errors="surrogateescape")
    fields = repository.git("check-attr", "-z", "--stdin", "filter", stdin=listing).split("\0")
    for path, name in zip(fields[0::3], fields[2::3], strict=False):
        if name in ("unspecified", "unset", "lfs"):
            continue
        if any(repository.git.maybe("config", f"filter.{name}.{k}") for k in ("clean", "process")):
            raise InputError(
                f"Git stores {path} through the filter {name}, which proofmill does not run. "
                "Commit your work yourself, and leave out --from-working-tree."
            )


def find_working_tree_commit(repository: Repository, *revisions: str) -> str | None:
    """Return the latest commit that `commit_working_tree` made among these of `git log`."""
    with_trailer = f"--format=%H %(trailers:key={_TRAILER},separator=%x20)"
    for line in (repository.git.maybe("log", with_trailer, *revisions, "--") or "").splitlines():
        commit, _, trailer = line.partition(" ")
        if trailer:
            return commit
    return None
