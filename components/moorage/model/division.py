"""Replicas by static weights, exactly as Karmada's scheduler has divided them since 1.16."""

import heapq
from collections.abc import Mapping

Shares = dict[str, int]


def divide(total: int, weights: Mapping[str, int], uid: str | None = None) -> tuple[Shares, ...]:
    """Webster's method. There are two answers where the template's UID decides a tie."""
    orders = (False, True) if uid is None else (_fnv1a(uid) % 2 == 1,)
    first, *second = (_webster(total, weights, descending) for descending in orders)
    return (first, *(answer for answer in second if answer != first))


def _webster(total: int, weights: Mapping[str, int], descending: bool) -> Shares:
    names = sorted(weights, reverse=descending)
    queue = [(-float(weights[name]), 0, rank, name) for rank, name in enumerate(names)]
    heapq.heapify(queue)
    for _ in range(total if queue else 0):
        _, seats, rank, name = queue[0]
        heapq.heapreplace(queue, (-weights[name] / (2 * seats + 3), seats + 1, rank, name))
    seats_of = {name: seats for _, seats, _, name in queue}
    return {name: seats_of[name] for name in weights if seats_of[name]}


def _fnv1a(text: str) -> int:
    digest = 0x811C9DC5
    for byte in text.encode():
        digest = (digest ^ byte) * 0x01000193 % 2**32
    return digest
