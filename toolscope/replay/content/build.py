"""The figures of `toolscope replay --logs`: each policy's price, and what it would have hidden."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import cast

from msgspec.structs import replace

from toolscope.analysis.task import analyse
from toolscope.importing.importer import Reading
from toolscope.plural import count
from toolscope.replay.build import PolicyFigures, Replay, build_replay
from toolscope.replay.content.logs import Texts, read_logs
from toolscope.replay.content.loss import FieldLost, Lost, lost_by_field, lost_to
from toolscope.replay.content.quotes import QuotingTask
from toolscope.replay.content.rewriting import Rewriting
from toolscope.settings import Settings
from toolscope.store import open_store
from toolscope.store.codec import unpack
from toolscope.store.queries import Filter, Selection
from toolscope.store.queries.replay import task_keys

_BLIND_SPOT = (
    "Only quoted values are counted. A model also decides on what it never repeats, such as a field `available` or "
    "`status`, or a test that passed. So a low share ranks a cut against others, and does not show that it is safe."
)


class JudgedPolicy(PolicyFigures, Lost):
    values_quoted: int
    fields: list[FieldLost]
    cut_failures: int  # how often a `rewrite` or `pipe` failed or hung, and so left a result as it was


def replay_logs(
    files: Sequence[Path],
    specs: Sequence[str],
    settings: Settings,
    chosen: Filter,
    *,
    cut_seconds: float,
    on_read: Callable[[Mapping[Path, Reading]], None],
) -> Replay:
    """Each of its `policies` is a `JudgedPolicy`."""
    with ExitStack() as running:
        rewritings = {spec: Rewriting(spec, cut_seconds, running) for spec in specs}
        dropped = (
            name for one in rewritings.values() for change in one.written.what_ifs for name in change.drop
        )
        # The engine reads a store. This one holds sizes alone, like any other, and goes when the replay ends.
        settings = replace(
            settings.without_retention(),
            store=running.enter_context(tempfile.TemporaryDirectory(prefix="toolscope-replay-")),
            preview_chars=0,
            names=(*settings.names, *(part for name in dropped for part in name.split("."))),
        )
        texts, readings = read_logs(files, store := open_store(settings))
        on_read(readings)
        reader = running.enter_context(store.reading())
        selection = Selection(reader, chosen)
        packed = reader.packed_tasks(task_keys(selection)).values()
        tasks = [QuotingTask.of(analyse(unpack(one), reader.settings), texts) for one in packed]
        for rewriting in rewritings.values():
            rewriting.run(tasks, texts)
        built = build_replay(
            selection, settings, specs, sample_calls=sys.maxsize, parse=lambda spec: rewritings[spec].policy
        )
        for row in cast("list[JudgedPolicy]", built["policies"]):
            rewriting = rewritings.get(row["policy"]) or Rewriting(row["policy"], cut_seconds, running)
            row.update(cast("JudgedPolicy", lost_to(rewriting, tasks)))
            row["values_quoted"] = sum(len(task.quotes) for task in tasks)
            row["fields"] = lost_by_field(rewriting.written, tasks, texts)
            row["cut_failures"] = rewriting.failures.total()
        notes = (*_failures(rewritings), *_gaps(tasks, texts, built), ("quoted_only", _BLIND_SPOT))
        built["notes"] += ({"kind": kind, "text": text} for kind, text in notes)
        return built


def _failures(rewritings: Mapping[str, Rewriting]) -> Iterator[tuple[str, str]]:
    for spec, rewriting in rewritings.items():
        if failures := rewriting.failures:
            yield (
                "cut_failed",
                f"{spec} failed on {count(failures.total(), 'result')}, which stay whole. "
                f"The first time, {next(iter(failures))}.",
            )


def _gaps(tasks: Sequence[QuotingTask], texts: Texts, built: Replay) -> Iterator[tuple[str, str]]:
    contexts = [context for task in tasks for context in task.analysis.contexts]
    if unseen := sum(
        texts.text_of(result.size) is None for context in contexts for result in context.results
    ):
        yield (
            "no_text",
            f"The logs lack the text of {count(unseen, 'result')}, so no cut or quote covers those.",
        )
    if any(
        context.model_calls and not any(map(texts.speech_of, context.model_calls)) for context in contexts
    ):
        yield "arguments_only", "In exports of spans, only a tool call's arguments are searched for quotes."
    if any("compact=" in row["policy"] for row in built["policies"]):
        yield (
            "summaries_unknown",
            "A summary may keep some values, so for compact= the share is the most that is lost.",
        )
