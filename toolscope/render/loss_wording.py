"""How the terminal words what a policy would have hidden from the model."""

from __future__ import annotations

from collections.abc import Iterator

from toolscope.figures import number, percent
from toolscope.plural import count
from toolscope.render.columns import Column
from toolscope.report.headline import Figures

_EXAMPLES = 3
VALUES_LOST = Column("Quoted values lost", "values_lost_share", lambda row: percent(row["values_lost_share"]))


def loss_lines(policy: Figures) -> Iterator[str]:
    if policy["values_lost"]:
        yield (
            f"{policy['policy']} would have hidden {number(policy['values_lost'])} of the "
            f"{count(policy['values_quoted'], 'value')} that the model quoted from results, "
            f"in {count(policy['tasks_affected'], 'task')}."
        )
    for example in policy["examples"][:_EXAMPLES]:
        # A log that is one JSON document has all its calls on line 1.
        where = f":{example['line']}" if example["line"] > 1 else f", task {example['task_id']}"
        yield f"  `{example['value']}` from {example['tool']}, at {example['file']}{where}"
    quoted = [field for field in policy["fields"] if field["values_lost"]]
    for field in sorted(quoted, key=lambda field: -field["values_lost"]):
        lost = f"{count(field['values_lost'], 'value')} in {count(field['tasks_affected'], 'task')}"
        yield f"  Dropping only {field['field']} hides {lost} ({percent(field['values_lost_share'])})."
    if others := [field["field"] for field in policy["fields"] if not field["values_lost"]]:
        yield f"  Never quoted, though the model may well have used them: {', '.join(others)}."
