"""`command` items."""

from collections.abc import Iterator, Sequence

from proofmill.evaluators.items.scene import Judgement, Scene, failed
from proofmill.evaluators.wording import clip, show
from proofmill.sandbox.protocol import Completed
from proofmill.tasks.plan import Command, Item

_OUTPUT_LIMIT = 8 * 2**20


def judge(scene: Scene, items: Sequence[Item]) -> Iterator[Judgement]:
    return (_judge(scene, item, item.command) for item in items if item.command)


def _judge(scene: Scene, item: Item, command: Command) -> Judgement:
    done = scene.fresh().run(
        ["sh", "-c", command.run],
        timeout=scene.lab.item_seconds,
        stdin=command.stdin.encode(),
        output_limit=_OUTPUT_LIMIT,
    )
    miss = next(_misses(command, done), None)
    if miss is None:
        return Judgement(f"{done.ending}, as expected")
    evidence = scene.keep(f"{item.key}/output.log", clip(done.output, 200_000))
    fed = f", with {show(command.stdin)} as its input" if command.stdin else ""
    detail = clip(done.output) or None
    return failed(item, *miss, detail=detail, evidence=evidence, reproduce=command.run + fed)


def _misses(command: Command, done: Completed) -> Iterator[tuple[str, str]]:
    if done.limit or done.exit_code != command.exit:
        yield f"exit status {command.exit}", f"the command {done.ending}"
    whole = command.stdout_equals
    if whole is not None and done.stdout.rstrip("\n") != whole.rstrip("\n"):
        yield f"standard output {show(whole)}", f"it printed {show(done.stdout)}"
    for stream, part, text in (
        ("output", command.stdout_contains, done.stdout),
        ("error", command.stderr_contains, done.stderr),
    ):
        if part is not None and part not in text:
            yield f"standard {stream} contains {show(part)}", f"standard {stream} was {show(text)}"
