"""What the hook does at the start of a session, and at each stop.

A stop that needs no evaluation imports nothing of the evaluator.
"""

import shutil
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from proofmill.harness.hook.agents import Agent
from proofmill.harness.hook.deadline import Deadline
from proofmill.harness.hook.error_messages import error_message
from proofmill.harness.hook.events import Answer, EventKind, HookEvent
from proofmill.harness.hook.locked_plan import stored_plans
from proofmill.harness.hook.reply import repeat_verdict, reply_to
from proofmill.harness.hook.session import (
    HookSession,
    Judgement,
    LastStop,
    UnreadableState,
    UntouchedAnswer,
    digest_of,
    load_session,
    save_session,
    session_folder,
)
from proofmill.harness.hook.session_folders import (
    lock_session,
    remove_old_sessions,
    session_folders,
)
from proofmill.harness.hook.start_tree import default_start, record_start, restore_start
from proofmill.harness.hook.untouched import find_repository, fingerprint
from proofmill.harness.hook.watched_plan import (
    FoundPlan,
    find_plan,
    start_watching_plan,
    watch_plan,
)
from proofmill.harness.hook.watched_settings import edited_files, read_hook_settings, read_variables
from proofmill.sandbox.git.command import GitError
from proofmill.sandbox.git.read_repository import Repository, open_repository
from proofmill.tasks.errors import InputError


def handle_event(event: HookEvent, hook: Agent, deadline: Deadline) -> Answer:
    """Return the answer to a start or a stop. `hook` is this hook's own `--agent`."""
    with open_repository(_find_workplace(event)) as repository:
        folder = session_folder(repository.top, repository.common_dir, event.session)
        with lock_session(folder):
            if event.kind == EventKind.START:
                return _start(repository, folder, event)
            return _stop(repository, folder, hook, deadline)


def _find_workplace(event: HookEvent) -> Path:
    """Return the event's folder, unless the agent has gone down into another repository.

    A worktree below the first is no other repository: an agent goes there to do its work.
    """
    try:
        top, common_dir = find_repository(event.folder)
    except (GitError, OSError):
        if not shutil.which("git") or not event.folder.is_dir():
            return event.folder  # Opening it gives the reason.
        raise InputError(
            f"{event.folder} is not in a git repository that git can use. "
            "Make one with `git init`, and start a new session."
        ) from None
    if event.kind == EventKind.STOP and not session_folder(top, common_dir, event.session).exists():
        with suppress(GitError, OSError):
            outer, outer_dir = find_repository(top.parent)
            if outer_dir != common_dir and session_folder(outer, outer_dir, event.session).exists():
                return outer
    return event.folder


def _start(repository: Repository, folder: Path, event: HookEvent) -> Answer:
    """Record where the agent begins. A conversation that goes on keeps its first start."""
    with suppress(UnreadableState):
        if load_session(folder) and (event.session or event.source == "resume"):
            return Answer()
    if event.source == "compact":
        return Answer()  # The agent has been at work, so the next stop uses the default base.
    files = _fingerprint(repository)
    start = record_start(repository, folder)
    notices = _notice_failed_start(repository, start.tree)
    if event.source == "resume":
        notices.append(
            "proofmill: the start of this resumed session is not on record, so its earlier work "
            "is not judged. `proofmill check` judges all of it."
        )
    session = HookSession(start, read_hook_settings(repository.top, start.prefix))
    notices += start_watching_plan(repository, session)
    if files:
        session.if_untouched = UntouchedAnswer(files)
    save_session(folder, session)
    remove_old_sessions(repository)
    return Answer(to_person="\n".join(notices))


def _fingerprint(repository: Repository) -> str | None:
    """Call it before the snapshot, so that an edit between the two is not taken for judged."""
    return fingerprint(repository.top, repository.common_dir, repository.prefix)


def _notice_failed_start(repository: Repository, tree: str) -> list[str]:
    """Return a notice if an earlier session left this very tree with problems."""
    for folder in session_folders(repository):
        with suppress(UnreadableState, OSError):
            session = load_session(folder)
            if session is None or session.last_stop is None or session.last_stop.tree != tree:
                continue
            judgement = session.judgements.get(session.last_stop.key)
            if judgement and judgement.problems:
                return [
                    "proofmill: an earlier session left this tree with a problem, which counts as "
                    f"an old one from now on: {judgement.problems[0].title}"
                ]
    return []


def _stop(repository: Repository, folder: Path, hook: Agent, deadline: Deadline) -> Answer:
    session, notices = _open_session(repository, folder)
    repository = repository.with_view(replace(repository.view, prefix=session.start.prefix))
    files = _fingerprint(repository)
    tree = repository.snapshot()
    plan = find_plan(repository)
    key = digest_of(tree, plan.name, plan.damage, read_variables())

    last = session.last_stop
    has_changed = last is None or last.key != key
    if last and not has_changed and (deadline.started_at < last.time or hook not in last.hooks):
        # Two hooks fire for this stop, and the other has answered.
        last.hooks = sorted({*last.hooks, hook})
        save_session(folder, session)
        return Answer()

    judgement = session.judgements.get(key)
    if tree == session.start.tree:
        judgement = _unchanged(plan)
    elif judgement is None or _deserves_another_try(judgement, deadline):
        judgement = _judge(repository, folder, session, tree, plan, deadline)
        has_changed = True
    session.remember(key, judgement)
    answer = reply_to(session, judgement, has_changed=has_changed)

    notices += watch_plan(repository, session, plan, tree, judgement)
    notices += _notice_edited_settings(repository, session)
    session.if_untouched = None
    if files and not answer.to_agent and judgement.is_complete:
        session.if_untouched = UntouchedAnswer(files, repeat_verdict(judgement))
    session.last_stop = LastStop(key, tree, time.time(), [hook])
    save_session(folder, session)
    lines = [line for line in (answer.to_person, *notices) if line]
    return replace(answer, to_person="\n".join(lines))


def _open_session(repository: Repository, folder: Path) -> tuple[HookSession, list[str]]:
    """Return the stored session, or else a new one with a notice of why it is new."""
    cause = "no start of this session was recorded"
    try:
        session = load_session(folder)
    except UnreadableState:
        session = None
        cause = "the hook's state was edited or damaged, or is another version's"
    if session:
        return session, []
    start = default_start(repository)
    session = HookSession(start, read_hook_settings(repository.top, start.prefix))
    session.plans = stored_plans(repository)
    save_session(folder, session)
    remove_old_sessions(repository)
    base = "an empty project"
    if start.commit:
        base = f"the commit {start.commit[:10]}"
    return session, [f"proofmill: {cause}, so only what differs from {base} is judged."]


def _unchanged(plan: FoundPlan) -> Judgement:
    """Return the judgement for the tree that the agent began with. It may be asking a question."""
    if plan.file is None:
        return Judgement("unchanged", "")
    return Judgement("unchanged", "proofmill: a plan is locked, and no work has been done on it.")


def _deserves_another_try(judgement: Judgement, deadline: Deadline) -> bool:
    if judgement.deadline is not None and not judgement.problems:
        return deadline.seconds > judgement.deadline
    return not judgement.can_be_reused


def _judge(
    repository: Repository,
    folder: Path,
    session: HookSession,
    tree: str,
    plan: FoundPlan,
    deadline: Deadline,
) -> Judgement:
    try:
        from proofmill.harness.hook.judge import judge

        base = restore_start(repository, folder, session.start)
        return judge(repository, base, tree, plan, deadline)
    except (Exception, KeyboardInterrupt) as error:
        summary = error_message(error, deadline)
        if deadline.has_passed:
            return Judgement("unresolved", summary, deadline=deadline.seconds)
        return Judgement("error", summary, can_be_reused=False)


def _notice_edited_settings(repository: Repository, session: HookSession) -> list[str]:
    now = read_hook_settings(repository.top, session.start.prefix)
    paths = edited_files(session.hook_settings, now)
    session.hook_settings = now
    if not paths:
        return []
    names = ", ".join(ascii(path)[1:-1] for path in paths[:5])
    return [
        f"proofmill: the hook settings in {names} were edited during this session. "
        "If that was not you, look at the edit: it may turn this check off."
    ]
