"""The one interface through which the search sees data: questions whose answers add up."""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol, TypeVar

import numpy as np

Result = TypeVar("Result")
# A step of the search: it yields questions about a shard, and is sent their summed answers.
Inquiry = Generator[Callable[[Any], Any], Any, Result]


class Rows(Protocol):
    """Rows held as shards, wherever those are. Only summed answers come back."""

    def ask(self, question: Callable[..., Any], *arguments: Any) -> Any:
        """The sum over all shards of `question(shard, *arguments)`."""

    def derive(self, change: Callable[..., Any], *arguments: Any) -> "Rows":
        """New rows, whose shards are `change(shard, *arguments)` and stay where they are."""


@dataclass(frozen=True)
class LocalRows:
    """Shards in this process."""

    shards: Sequence[Any]

    def ask(self, question: Callable[..., Any], *arguments: Any) -> Any:
        return add_up(*(question(shard, *arguments) for shard in self.shards))

    def derive(self, change: Callable[..., Any], *arguments: Any) -> "LocalRows":
        return LocalRows([change(shard, *arguments) for shard in self.shards])


@dataclass(frozen=True)
class JoinedRows:
    """Several sets of rows as one."""

    parts: Sequence[Rows]

    def ask(self, question: Callable[..., Any], *arguments: Any) -> Any:
        return add_up(*(part.ask(question, *arguments) for part in self.parts))

    def derive(self, change: Callable[..., Any], *arguments: Any) -> "JoinedRows":
        return JoinedRows([part.derive(change, *arguments) for part in self.parts])


@dataclass(frozen=True)
class DiscountedRows:
    """Rows that come in copies, each counted as a share of one: copies are no more evidence."""

    rows: Rows
    copies: int

    def ask(self, question: Callable[..., Any], *arguments: Any) -> Any:
        return self._discount(self.rows.ask(question, *arguments))

    def derive(self, change: Callable[..., Any], *arguments: Any) -> "DiscountedRows":
        return DiscountedRows(self.rows.derive(change, *arguments), self.copies)

    def _discount(self, answer: Any) -> Any:
        if isinstance(answer, Tally):
            return Tally(answer.keys, answer.counts / self.copies)
        if isinstance(answer, tuple):
            return _like(answer, map(self._discount, answer))
        return answer / self.copies


def _like(answer: tuple, items: Iterable[Any]) -> tuple:
    """A tuple of the same type, named or plain."""
    return getattr(answer, "_make", tuple)(items)


def add_up(*answers: Any) -> Any:
    """Sum answers; tuples are summed item by item."""
    if isinstance(answers[0], tuple):
        return _like(answers[0], (add_up(*items) for items in zip(*answers, strict=True)))
    return reduce(lambda total, answer: total + answer, answers)


@dataclass(frozen=True)
class Tally:
    """Counts of distinct, sorted integer keys: a sparse histogram."""

    keys: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray) -> "Tally":
        return cls(*np.unique(keys, return_counts=True))

    def __add__(self, other: "Tally") -> "Tally":
        keys = np.concatenate([self.keys, other.keys])
        order = keys.argsort(kind="stable")  # which merges two sorted runs in linear time
        keys, counts = keys[order], np.concatenate([self.counts, other.counts])[order]
        firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1])[: len(keys)])
        return Tally(keys[firsts], np.add.reduceat(counts, firsts).astype(np.int64))


def _answer_each(shard: Sequence[Any], questions: dict[int, Callable[[Any], Any]]) -> tuple:
    return tuple(question(shard[at]) for at, question in questions.items())


def together(rows: Rows, inquiries: Sequence[Inquiry[Result]]) -> list[Result]:
    """Run inquiries side by side, so that they share rounds. Each has its own item of a shard."""
    results: dict[int, Result] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(inquiries)))
    while True:
        questions = {}
        for at, answer in answers.items():
            try:
                questions[at] = inquiries[at].send(answer)
            except StopIteration as end:
                results[at] = end.value
        if not questions:
            return [results[at] for at in range(len(inquiries))]
        answers = dict(zip(questions, rows.ask(_answer_each, questions), strict=True))
