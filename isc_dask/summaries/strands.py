"""Steps that do not wait for each other's answers share their trips to the sites.

Each step is plain code on a thread of its own, which only holds its place: one runs at a time, in
a fixed order, until it asks a question. When all have asked, the questions travel together.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from queue import SimpleQueue
from threading import Thread
from typing import Any, Protocol


class Carrier(Protocol):
    def carry(self, questions: Sequence[Any]) -> list[Any]:
        """The answers to all of these, from one round."""


Asked = list[tuple[Carrier, Any]]
_current: ContextVar["_Strand | None"] = ContextVar("strand", default=None)


class _Abandoned(BaseException):
    """Unwinds a step whose answers will never come."""


class _Strand:
    def __init__(self, step: Callable[[], Any]) -> None:
        self.step = step
        self.result: Any = None
        self.error: BaseException | None = None
        self.answers: SimpleQueue[list[Any] | None] = SimpleQueue()
        self.asked: SimpleQueue[Asked | None] = SimpleQueue()
        self.thread = Thread(target=copy_context().run, args=[self._run], daemon=True)
        self.thread.start()

    def _run(self) -> None:
        _current.set(self)
        try:
            self.wait()
            self.result = self.step()
        except BaseException as error:
            self.error = error
        self.asked.put(None)

    def wait(self) -> list[Any]:
        if (answers := self.answers.get()) is None:
            raise _Abandoned
        return answers

    def resume(self, answers: list[Any]) -> Asked | None:
        """The step's next questions, or None if it has ended."""
        self.answers.put(answers)
        asked = self.asked.get()
        if self.error is not None:
            raise self.error
        return asked


def _send(asked: Asked) -> list[Any]:
    if strand := _current.get():
        strand.asked.put(asked)
        return strand.wait()
    answers = {
        carrier: iter(carrier.carry([question for own, question in asked if own is carrier]))
        for carrier in dict.fromkeys(carrier for carrier, _ in asked)
    }
    return [next(answers[carrier]) for carrier, _ in asked]


def answer(carrier: Carrier, question: Any) -> Any:
    """Send a question with the next round."""
    return _send([(carrier, question)])[0]


def sit_out() -> None:
    """Let the other steps have a round."""
    _send([])


def side_by_side(*steps: Callable[[], Any]) -> list[Any]:
    """The steps' results, in as many rounds as the longest takes. Steps may call this too."""
    if len(steps) == 1:
        return [steps[0]()]
    strands = [_Strand(step) for step in steps]
    try:
        due: dict[_Strand, list[Any]] = {strand: [] for strand in strands}
        while True:
            resumed = {strand: strand.resume(answers) for strand, answers in due.items()}
            waiting = {strand: asked for strand, asked in resumed.items() if asked is not None}
            if not waiting:
                return [strand.result for strand in strands]
            answers = iter(_send([one for asked in waiting.values() for one in asked]))
            due = {strand: [next(answers) for _ in asked] for strand, asked in waiting.items()}
    finally:
        for strand in strands:
            strand.answers.put(None)
            strand.thread.join()
