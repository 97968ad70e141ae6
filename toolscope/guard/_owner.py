"""Whom a kept result belongs to. A cursor or a reference works only for the owner who was given it."""

from __future__ import annotations

from toolscope.instrument.calling_tool import langchain_thread
from toolscope.instrument.scopes import current_conversation, current_scope


def current_owner() -> str:
    """The task, or else the conversation. Empty when nothing tells one user's calls from another's."""
    if (scope := current_scope.get()) is not None:
        return ascii((scope.variant, scope.task_id))
    conversation = current_conversation.get() or langchain_thread()
    return ascii(conversation) if conversation else ""
