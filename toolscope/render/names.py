"""How a page shows tools and tasks: in which colour, by what name, and leading where."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from markupsafe import Markup

from toolscope.plural import count
from toolscope.records import TaskKey
from toolscope.render.colours import ToolColours
from toolscope.render.markup import join, link, name, swatch, tag
from toolscope.store.queries.lists import TaskStart


@dataclass(frozen=True, slots=True)
class Names:
    colours: ToolColours
    tool_url: Callable[[str, str | None], str | None] = lambda tool, operation: None
    task_url: Callable[[str, str], str | None] = lambda variant, task_id: None
    with_folders: bool = False  # a log's folder names its user and project, so a shared file leaves it out
    flags: Sequence[str] = ()  # with these, a command reads the same tasks as the page
    starts: dict[TaskKey, TaskStart] = field(default_factory=dict)  # of tasks whose ids say nothing

    def tool(self, tool: str) -> Markup:
        return tag("span.tool", swatch(self.colours(tool)), link(name(tool), self.tool_url(tool, None)))

    def task(self, variant: str, task_id: str) -> Markup:
        shown = name(task_id)
        if said := self.date_and_length(variant, task_id):
            shown = join((said, " ", tag("bdi.id", task_id, title=task_id)))
        return link(shown, self.task_url(variant, task_id))

    def date_and_length(self, variant: str, task_id: str) -> str:
        """Empty for a task whose id is a name."""
        if (start := self.starts.get((variant, task_id))) is None:
            return ""
        began = start.started_at
        return f"{began.day} {began:%b %Y %H:%M}, {count(start.model_calls, 'model call')}"
