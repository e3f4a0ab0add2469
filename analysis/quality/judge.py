"""Has a model score kept runs against a rubric. It reads them from the store, where they are already redacted."""

import contextlib
import re
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from statistics import fmean
from typing import Any

import structlog

from ...pipeline.components import Submit
from ...pipeline.config.declared import type_of
from ...pipeline.config.judge import JudgeSettings
from ...pipeline.config.load import Config
from ...pipeline.errors import UserError
from ...pipeline.privacy.audit import asking
from ...pipeline.stage import without_message
from ..chat_client import ChatClient, ChatError
from ..period import SINCE, UNTIL
from ..run import open_run
from ..store import Store
from ..transcript import read_transcript
from .feedback import Score, submit_scores
from .ledger import Ledger
from .rubric import Grade, question, read_grades
from .scores import QUALITY

log = structlog.get_logger()

_SCORE_ID = "judge"
_MOST_RUNS_A_ROUND = 200
_LONGEST_PAUSE = 1800
_ROOTLESS_QUIET = timedelta(minutes=10)
_TOKENS_OF_FRAMING = 100

# In the order of a hash, the runs that the budget reaches are a fair sample.
_UNJUDGED = f"""
    WITH {SINCE} AS since,
        recent AS (SELECT trace_id FROM stored_traces WHERE kept AND end > since)
    SELECT trace_id, end_time FROM trace_heads
    WHERE trace_id IN recent
        AND end_time <= if(has_root, {UNTIL}, {{quiet:DateTime64(9, 'UTC')}})
        AND (empty({{agents:Array(String)}}) OR has({{agents:Array(String)}}, ifNull(agent_name, '')))
        AND trace_id IN (SELECT trace_id FROM stored_calls WHERE kind = 'model' AND trace_id IN recent)
        AND trace_id NOT IN (SELECT trace_id FROM stored_scores WHERE score_id = '{_SCORE_ID}' AND trace_id IN recent)
    ORDER BY cityHash64(trace_id)
    LIMIT {{limit:UInt32}}
"""


class Judge:
    def __init__(
        self, store: Store, submit: Submit, settings: JudgeSettings, clock: Callable[[], float] = time.time
    ) -> None:
        _check_pipelines(store.config)
        self._store, self._submit, self._settings, self._clock = store, submit, settings, clock
        self._client = ChatClient(settings.endpoint, settings.api_key_env, timeout=settings.timeout, retries=0)
        self._pause, self._paused_until = 0.0, 0.0
        self._unrecorded: list[Score] = []

    def work(self, stopping: threading.Event) -> None:
        """Judge the runs that are due, as far as the budget goes."""
        self._record()
        if self._clock() < self._paused_until:
            return
        with contextlib.closing(Ledger(self._store.data_dir, self._settings.budget)) as ledger:
            for run in self._due(ledger) if ledger.affords(1, self._clock()) else ():
                if stopping.is_set() or not self._judge(ledger, **run):
                    break

    def _due(self, ledger: Ledger) -> list[dict[str, Any]]:
        """Those that have failed before come last, so that one bad run holds up no other."""
        settings, now = self._settings, datetime.fromtimestamp(self._clock(), UTC)
        since, until = (now - timedelta(seconds=age) for age in (settings.lookback, settings.delay))
        ledger.forget(since.timestamp())
        limit = _MOST_RUNS_A_ROUND + len(ledger)
        runs = self._store.rows(
            _UNJUDGED, since=since, until=until, quiet=until - _ROOTLESS_QUIET, agents=settings.agents, limit=limit
        )
        chances = [(ledger.attempts_left(run["trace_id"]), run) for run in runs]
        return [run for left, run in sorted(chances, key=lambda pair: -pair[0]) if left][:_MOST_RUNS_A_ROUND]

    def _judge(self, ledger: Ledger, trace_id: str, end_time: datetime) -> bool:
        """Whether to go on to the next run."""
        settings, messages = self._settings, self._question(trace_id)
        # No token is shorter than a byte.
        sizes = (len(message["content"].encode()) for message in messages or ())
        most_tokens = sum(sizes) + _TOKENS_OF_FRAMING + settings.longest_answer
        if messages and most_tokens > settings.budget.tokens:
            log.warning("a run might take the judge's whole budget; lower `max_run_bytes`", trace_id=trace_id)
        if not messages or most_tokens > settings.budget.tokens:
            ledger.skip(trace_id, self._clock())
            return True
        if not ledger.affords(most_tokens, self._clock()):
            return False
        entry = ledger.reserve(trace_id, most_tokens, self._clock())
        try:
            body = {"model": settings.model, "messages": messages, **settings.parameters}
            answer = self._client.post("/chat/completions", body)
        except ChatError as error:
            # What follows the status is the endpoint's own text, which may quote the run.
            return self._back_off(re.sub(r"(HTTP \d+): .*", r"\1", str(error)))
        grades = read_grades(answer, settings.rubric)
        ledger.settle(entry, _tokens_used(answer) or most_tokens, is_last=grades is not None)
        if grades is None:
            return self._back_off("the answer does not hold a score from 0 to 1 for each criterion")
        self._pause, self._unrecorded = 0, _as_scores(grades, trace_id, end_time)
        self._record()
        return True

    def _question(self, trace_id: str) -> list[dict[str, str]] | None:
        with asking(who="judge", via="daemon"):
            try:
                run = open_run(self._store, trace_id)
            except UserError:  # Erased since it was listed.
                return None
            # Read outside the `try`: a store that is down must end the round, not be taken for a bad run.
            if not run.has_spans:
                return None
            try:
                return question(read_transcript(run), self._settings.rubric, self._settings.max_run_bytes)
            except (ValueError, TypeError, LookupError, RecursionError) as error:
                log.warning("the judge cannot read a run", trace_id=trace_id, error=without_message(error))
                return None

    def _record(self) -> None:
        """Scores that were paid for wait here while the pipeline is busy."""
        if self._unrecorded:
            submit_scores(self._submit, self._unrecorded)
            self._unrecorded = []

    def _back_off(self, error: str) -> bool:
        self._pause = min(2 * self._pause or self._settings.interval, _LONGEST_PAUSE)
        self._paused_until = self._clock() + self._pause
        log.warning("the judge got no scores", error=error, pause_seconds=self._pause)
        return False


def _check_pipelines(config: Config) -> None:
    pipelines = {id: each for id, each in config.service.pipelines.items() if type_of(id) != "metrics"}
    for id, pipeline in pipelines.items():
        if "pii_hash" not in map(type_of, pipeline.processors):
            raise UserError(f"The judge is sent only redacted text, and the pipeline {id} has no `pii_hash`.")
    if "logs" not in map(type_of, pipelines):
        raise UserError("The judge's scores travel as logs, and this config has no logs pipeline.")


def _tokens_used(answer: dict[str, Any]) -> int:
    match answer:
        case {"usage": {"total_tokens": int(total)}} if 0 < total < 2**40:
            return total
    return 0


def _as_scores(grades: dict[str, Grade], trace_id: str, end_time: datetime) -> list[Score]:
    """They are dated as the run is, so that quality lines up with its cost and latency."""
    named = {f"{QUALITY}.{name}": grade for name, grade in grades.items()}
    named[QUALITY] = Grade(round(fmean(grade.score for grade in grades.values()), 6))
    return [
        Score(
            trace_id=trace_id, name=name, value=grade.score, comment=grade.reason or None, id=_SCORE_ID, time=end_time
        )
        for name, grade in named.items()
    ]
