"""What a log shows between two model calls: what was said, the tools and listings, and the harness's settings."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

from toolscope.measure.fingerprint import digest, digest_texts
from toolscope.sources.pieces import Said, with_speech

# Anything else may be a description or a user's words.
_NAME = re.compile(r"[\w.:/@+-]{1,100}")
_FOLDERS_ABOVE = 8


def folder_hashes(folder: Any) -> dict[str, int]:
    """A folder and those above it, as settings to show. They tell whose settings files applied to a task."""
    if not isinstance(folder, str):
        return {}
    paths = (folder, *(f"{above}/" for above in PurePath(folder).parents[:_FOLDERS_ABOVE]))
    return {f"folder_{level}": digest(path) for level, path in enumerate(paths)}


class Briefing:
    """Collects these for a transcript, which puts them on its next model call."""

    def __init__(self) -> None:
        self.definitions: tuple[tuple[str, int], ...] = ()  # (tool, tokens)
        self._entries: dict[tuple[str, str], int] = {}
        self._settings: dict[str, str] = {}
        self._new_entries: list[tuple[str, str, int]] = []
        self._new_settings: dict[str, str] = {}
        self._used: list[tuple[str, str]] = []
        self.user_tokens = self._user_digest = self._reply_digest = 0

    def hears(self, said: Said, tokens: int) -> None:
        if said.part == "replies":
            self._reply_digest = digest_texts(self._reply_digest, said.text)
        else:
            self.user_tokens += tokens
            self._user_digest = with_speech(self._user_digest, said)

    def lists(self, listing: str, entries: Iterable[tuple[str, int]]) -> None:
        """Skills, agents or deferred tools that the model was told of, each with its tokens."""
        for entry, tokens in entries:
            if _NAME.fullmatch(entry) and self._entries.get((listing, entry)) != tokens:
                self._entries[listing, entry] = tokens
                self._new_entries.append((listing, entry, tokens))

    def uses(self, listing: str, entry: Any) -> None:
        if isinstance(entry, str) and (listing, entry) in self._entries:
            self._used.append((listing, entry))

    def calls(self, tool: str) -> None:
        """A defined tool was called, though the call's record has the name of a tool that it ran in turn."""
        self._used.append(("definitions", tool))

    def shows(self, **settings: Any) -> None:
        """Settings of the harness that are in force. None is one that the log does not show."""
        for key, value in settings.items():
            text = str(value) if isinstance(value, (str, int)) else ""
            if self._settings.get(key) != text and _NAME.fullmatch(text):
                self._settings[key] = self._new_settings[key] = text

    def started_in(self, folder: Any) -> None:
        """Only the first folder that the log names counts."""
        if folder and "folder_0" not in self._settings:
            self.shows(**folder_hashes(folder))

    def take(self) -> dict[str, Any]:
        """Fields of a `ModelCall`. Only the definitions are given again the next time."""
        fields = {
            "definitions": self.definitions,
            "listed": tuple(self._new_entries),
            "used": tuple(self._used),
            "harness_settings": tuple(sorted(self._new_settings.items())),
            "user_tokens": self.user_tokens or None,
            "user_digest": self._user_digest,
            "last_text_digest": self._reply_digest,
        }
        self.user_tokens = self._user_digest = self._reply_digest = 0
        self._new_entries, self._used, self._new_settings = [], [], {}
        return fields
