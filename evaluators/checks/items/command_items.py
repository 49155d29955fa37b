"""`command` items."""

from collections.abc import Iterator, Sequence

from proofmill.evaluators.checks.items.checklist import ItemContext, ItemResult, failed
from proofmill.evaluators.text import clip, format_json
from proofmill.sandbox.exec.protocol import CommandResult
from proofmill.tasks.plan.model import Command, Item

_OUTPUT_LIMIT = 8 * 2**20


def judge(scene: ItemContext, items: Sequence[Item]) -> Iterator[ItemResult]:
    return (_judge(scene, item, item.command) for item in items if item.command)


def _judge(scene: ItemContext, item: Item, command: Command) -> ItemResult:
    done = scene.fresh().run(
        ["sh", "-c", command.run],
        timeout=scene.runtime.item_seconds,
        stdin=command.stdin.encode(),
        output_limit=_OUTPUT_LIMIT,
    )
    miss = next(_misses(command, done), None)
    if miss is None:
        return ItemResult(f"{done.ending}, as expected")
    evidence = scene.keep(f"{item.key}/output.log", clip(done.output, 200_000))
    fed = f", with {format_json(command.stdin)} as its input" if command.stdin else ""
    detail = clip(done.output) or None
    return failed(item, *miss, detail=detail, evidence=evidence, reproduce=command.run + fed)


def _misses(command: Command, done: CommandResult) -> Iterator[tuple[str, str]]:
    if done.limit or done.exit_code != command.exit:
        yield f"exit status {command.exit}", f"the command {done.ending}"
    whole = command.stdout_equals
    if whole is not None and done.stdout.rstrip("\n") != whole.rstrip("\n"):
        yield f"standard output {format_json(whole)}", f"it printed {format_json(done.stdout)}"
    for stream, part, text in (
        ("output", command.stdout_contains, done.stdout),
        ("error", command.stderr_contains, done.stderr),
    ):
        if part is not None and part not in text:
            yield (
                f"standard {stream} contains {format_json(part)}",
                f"standard {stream} was {format_json(text)}",
            )
