"""The fields of a JSON result: how they are named, what each weighs, and the result without some.

A field's name is its keys joined by dots, as in `items.options.color`. Lists add nothing to it, and nor do the
keys of an object that is keyed by ids. A field's weight includes that of the fields inside it. When a result is
only rows in an envelope, the rows' fields are named from the row.
"""

from __future__ import annotations

import copy
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec

from toolscope.measure.names import OTHER, field_name, is_known
from toolscope.measure.sampling import Count, count_sampled, sample_of

Object = dict[str, Any]
Path = tuple[str, ...]

EXTENT_KEY = re.compile(r"total|count|cursor|more|next|page|offset|limit|remain|truncat|omitted", re.I)
_ENVELOPE_KEY = re.compile(rf"{EXTENT_KEY.pattern}|meta|pagin|links", re.I)
# An object with more fields of its own than this is a record, and no envelope.
_ENVELOPE_FIELDS = 3
# A few like objects under plain names, such as `billing` and `shipping`, are fields and not rows.
_LIKE_FIELDS = 3
_MOST_KEYS = 200
_DEEPEST = 4
_encode = msgspec.json.Encoder().encode


def outermost(names: Iterable[str]) -> set[str]:
    """Those that are not inside another of them, so that their weights can be added up."""
    given = set(names)
    return {name for name in given if given.isdisjoint(_ancestors(name))}


def fields_named(known: Collection[str], wanted: Iterable[str]) -> set[str]:
    """The outermost of the `known` fields that `wanted` means. `zip` means `address.zip`, if there is no `zip`."""
    return outermost(
        chain.from_iterable(
            [name] if name in known else (field for field in known if field.endswith(f".{name}"))
            for name in wanted
        )
    )


def field_names(document: Any) -> set[str]:
    return {name for name, _, _ in _all_places(document)}


def without_fields(document: Any, names: Iterable[str]) -> Any:
    document = copy.deepcopy(document)
    places = _all_places(document)
    dropped = fields_named({name for name, _, _ in places}, names)
    for name, holder, key in places:
        if name in dropped:
            holder.pop(key, None)
    return document


def weigh_fields(document: Any, tokens: int, count: Count) -> dict[Path, int]:
    """Each field's share of the result's `tokens`, from a sample of its rows. Keys that are data are `OTHER`."""
    rows, envelopes = _unwrap(document)
    weights: dict[Path, float] = defaultdict(float)
    whole = _weigh([rows], (), 1, count, weights)
    for holder, inner in envelopes:
        own = {key: value for key, value in holder.items() if key != inner}
        whole += count(f'"{inner}": ') + _weigh([own], (), 1, count, weights)
    return {path: int(weight * tokens / whole) for path, weight in weights.items()} if whole else {}


def path_of(rows: list[Object], document: Any) -> Path | None:
    """The path under which `weigh_fields` has the fields of these rows, which one list or object holds."""
    pending: list[tuple[Path, Any]] = [((), _unwrap(document)[0])]
    for path, value in pending:
        objects = _objects_in([value])
        if len(objects) == len(rows) and objects[0] is rows[0]:
            return path
        if len(objects) == 1 and len(path) < _DEEPEST:
            pending += (
                ((*path, key), inner) for key, inner in objects[0].items() if type(inner) in (dict, list)
            )
    return None


def _ancestors(name: str) -> Iterator[str]:
    return (name[: dot.start()] for dot in re.finditer(r"\.", name))


def _all_places(document: Any) -> list[tuple[str, Object, str]]:
    """Each field's name, with the object that has it and its key there."""
    rows, envelopes = _unwrap(document)
    places = [(key, holder, key) for holder, inner in envelopes for key in holder if key != inner]
    places += [place for name, holder, key in places for place in _places(holder[key], f"{name}.")]
    places += _places(rows, "")
    return places


def _places(value: Any, prefix: str) -> Iterator[tuple[str, Object, str]]:
    for holder in _objects_in([value]):
        for key, inner in holder.items():
            yield prefix + key, holder, key
            yield from _places(inner, f"{prefix}{key}.")


def _unwrap(document: Any) -> tuple[Any, list[tuple[Object, str]]]:
    """The rows, and each envelope around them with the key that leads on. Or the document, and none."""
    value, envelopes = document, []
    while type(value) is dict and not _is_keyed_by_ids(value):
        own = [key for key in value if not _ENVELOPE_KEY.search(key)] if len(value) <= _MOST_KEYS else []
        holding = [key for key in own if _holds_objects(value[key])]
        if len(holding) != 1 or len(own) > 1 + _ENVELOPE_FIELDS:
            return document, []
        envelopes.append((value, holding[0]))
        value = value[holding[0]]
    return value, envelopes


def _holds_objects(value: Any) -> bool:
    if type(value) is list:
        return bool(value) and _holds_objects(value[-1])
    return type(value) is dict


def _is_keyed_by_ids(value: Object) -> bool:
    first = next(iter(value.values()), None)
    if type(first) is not dict or set(map(type, value.values())) != {dict}:
        return False
    if len(value) > _MOST_KEYS or all(field_name(key) == OTHER for key in value):
        return True
    alike = len(value) > 1 and all(inner.keys() == first.keys() for inner in value.values())
    return alike and (len(value) > _LIKE_FIELDS or not all(map(is_known, value)))


def _objects_in(values: list[Any]) -> list[Object]:
    """The objects that have fields, through any lists and objects keyed by ids."""
    objects = []
    for value in values:
        if type(value) is dict and not _is_keyed_by_ids(value):
            objects.append(value)
        elif type(value) in (dict, list):
            inner = list(value.values()) if type(value) is dict else value
            kinds = set(map(type, inner))
            # Rows are told from maps by the first, since this runs on every row of every result.
            if kinds == {dict} and not _is_keyed_by_ids(inner[0]):
                objects += inner
            elif not kinds.isdisjoint((dict, list)):
                objects += _objects_in(inner)
    return objects


def _weigh(values: list[Any], path: Path, scale: float, count: Count, weights: dict[Path, float]) -> float:
    """The tokens of the values of one field. The weights of the fields inside them are added to `weights`."""
    objects = _objects_in(values) if len(path) < _DEEPEST else []
    if not objects:
        return scale * count_sampled(_spaced(values), count)
    whole = scale * len(objects)
    if objects != values and objects != values[0]:
        # Beside the objects stand brackets, ids and values of other kinds, at about 3 characters a token.
        whole += scale * max(0, len(_encode(values)) - len(_encode(objects))) / 3
    indices, times = sample_of(objects)
    columns: dict[str, list[Any]] = defaultdict(list)
    for index in indices:
        for key, value in objects[index].items():
            columns[key].append(value)
    rest: Object = {}
    for key, column in columns.items():
        # A key that only one of several rows has may be that row's data.
        if len(columns) > _MOST_KEYS or field_name(key) == OTHER or len(column) == 1 < len(indices):
            rest[key] = column if len(column) > 1 else column[0]
            continue
        if len(path) + 1 < _DEEPEST and any(map(_holds_objects, column)):
            weight = scale * times * len(column) * count(f' "{key}":')
            weight += _weigh(column, (*path, key), scale * times, count, weights)
        else:
            # It is weighed as it stands in the text: ` "name": value,`.
            text = "".join([f' "{key}": {_spaced(value)},' for value in column])
            weight = scale * times * count_sampled(text, count)
        weights[(*path, key)] += weight
        whole += weight
    if rest:
        whole += (weight := scale * times * count_sampled(_spaced(rest), count))
        if not path:
            weights[(OTHER,)] += weight
    return whole


def _spaced(value: Any) -> str:
    encoded = _encode(value)
    return (msgspec.json.format(encoded, indent=0) if type(value) in (dict, list) else encoded).decode()
