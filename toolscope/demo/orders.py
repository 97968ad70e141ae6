"""The order table: 1,200 made-up rows, the same on every run."""

from __future__ import annotations

import random
from datetime import date, timedelta
from typing import Any

_STATUSES = {"paid": 38, "shipped": 30, "delivered": 20, "refunded": 6, "payment_failed": 6}
_ITEMS = ("MUG", "TEE", "CAP", "BAG", "PEN", "MAT")


def _make_orders() -> list[dict[str, Any]]:
    chance = random.Random(7)
    return [
        {
            "id": f"O-{10_001 + number}",
            "customer": f"C-{chance.randrange(40_000):05d}",
            "status": chance.choices(list(_STATUSES), list(_STATUSES.values()))[0],
            "amount": chance.randrange(500, 40_000) / 100,
            "currency": "EUR",
            "item": f"{chance.choice(_ITEMS)}-{chance.randrange(100):02d}",
            "placed_on": str(date(2026, 1, 1) + timedelta(days=number // 8)),
            "note": None,
        }
        for number in range(1200)
    ]


ORDERS = _make_orders()


def with_status(status: str | None) -> list[dict[str, Any]]:
    return [order for order in ORDERS if status in (None, order["status"])]
