"""The main loop of `ranwatch retrain`: reads the feed, and trains when that is due."""

import fcntl
import gc
import logging
import math
import os
import time
from contextlib import ExitStack
from datetime import UTC, datetime

from ranwatch import training_extra
from ranwatch.bundle.history import BundleHistory
from ranwatch.bundle.manifest import Columns, Manifest
from ranwatch.bundle.store import check_replaceable, is_empty, load_bundle, read_manifest, self_test
from ranwatch.codecs.durations import duration_ms, format_duration
from ranwatch.comparison.trial import Conditions
from ranwatch.errors import BrokerError, BundleError, RanwatchError, TrainingError, Unreachable
from ranwatch.kafka.connection import list_topics
from ranwatch.kafka.input_reader import NoTopic
from ranwatch.metrics.server import serving
from ranwatch.retrain_settings import FirstModelSettings, RetrainSettings
from ranwatch.settings import KafkaSettings, LineSettings
from ranwatch.terminal import printable
from ranwatch.tools.retrain import candidate, gate, schedule, unscored
from ranwatch.tools.retrain.candidate import NotEnoughData, Plan
from ranwatch.tools.retrain.feed import Feed
from ranwatch.tools.retrain.metrics import RetrainMetrics
from ranwatch.tools.retrain.sample import FeedSample
from ranwatch.tools.retrain.schedule import Attempt
from ranwatch.training_settings import TrainingSettings
from ranwatch.worker.baselines import learned_baselines

log = logging.getLogger(__name__)

_LOOK_SECONDS = 2
_LOOKED_AT_BYTES_PER_SECOND = 2_000_000  # a large sample takes longer to look through
_REPEAT_SECONDS = 600  # of a line that says what is being waited for


class Retraining(ExitStack):
    def __init__(
        self,
        history: BundleHistory,
        kafka: KafkaSettings,
        settings: RetrainSettings,
        first: FirstModelSettings,
        lines: LineSettings,
        group: str | None,
    ) -> None:
        super().__init__()
        self._history, self._kafka, self._settings = history, kafka, settings
        self._first, self._lines, self._group = first, lines, group
        self._every_ms = duration_ms(settings.every or "24h", "--every")
        age_ms = duration_ms(settings.sample_age, "--sample-age")
        lines.by_cell()  # raises now if a --cell-line is wrong
        list_topics(kafka)  # a wrong address or password ends the command
        self._check_and_lock()
        sample = FeedSample(settings.sample_mb * 1e6, age_ms)
        self._feed = Feed(kafka, sample, history.folder / "sample.npz")
        self.callback(self._feed.close)
        self._live = self._read_live()
        self._sample_for_live()
        self._attempt_file = history.folder / "last-attempt.json"
        trained_records = self._live.trained_on.get("records", 0) if self._live else 0
        self._last = schedule.last_attempt(self._attempt_file) or schedule.before_first(
            time.time(), trained_records
        )
        self._last.save(self._attempt_file)
        self._metrics = RetrainMetrics()
        self._metrics.show(self._last)
        self._next_log_at: dict[str, float] = {}  # by subject
        self._planned_at_seen = -1

    def _check_and_lock(self) -> None:
        """Checks now what would otherwise fail after the first training."""
        model, folder = self._history.model, self._history.folder
        model.mkdir(parents=True, exist_ok=True)
        real = model.resolve()
        if real.is_mount() or not os.access(real.parent, os.W_OK):
            raise BundleError(
                f"A new bundle takes the place of the folder {model}, so that must not be a mount "
                f"point, and its parent must be writable. Give a folder inside it: {model}/model"
            )
        with self._history.locked():
            check_replaceable(model)
        lock = self.enter_context((folder / "retrain.lock").open("a"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RanwatchError(
                f"Another `ranwatch retrain` uses {folder}. Run only one for each model."
            ) from None

    def run_once(self) -> None:
        training_extra.check_installed()
        ends = self._feed.ends()
        while not self._feed.read(ends):
            pass
        self._feed.save()
        if not self._is_held():
            self._attempt(self._plan())

    def run_forever(self) -> None:
        with serving(self._metrics, self._metrics, self._settings):
            training_extra.check_installed()
            log.info(
                "Sampling %s, to train every %s.",
                self._kafka.topic,
                format_duration(self._every_ms),
            )
            while True:
                try:
                    self._catch_up()
                    self._train_if_due()
                except (Unreachable, NoTopic, BundleError) as error:
                    self._metrics.connected.set(isinstance(error, BundleError))
                    self._log_seldom(type(error).__name__, f"Waiting: {error}", logging.WARNING)
                    self._metrics.note_turn()
                    self._feed.close()
                    time.sleep(_LOOK_SECONDS)

    def _catch_up(self) -> None:
        """Reads for a while, and at least up to where the topic ends now."""
        feed, metrics = self._feed, self._metrics
        if (live := self._read_live()) != self._live:
            self._live = live
            self._sample_for_live()
        ends, has_reached = feed.ends(), False
        metrics.connected.set(1)
        until = time.monotonic() + _LOOK_SECONDS + feed.sample.bytes / _LOOKED_AT_BYTES_PER_SECOND
        while not has_reached or time.monotonic() < until:
            has_reached = feed.read(ends)
            metrics.note_turn()
            metrics.seen.set(feed.sample.header.seen)
            metrics.records.set(len(feed.sample))
            metrics.bytes.set(feed.sample.bytes)
            metrics.share.set(feed.sample.header.share)
            metrics.lost.set(feed.lost)
            metrics.refused.set(feed.refused)
        feed.note_caught_up()

    def _train_if_due(self) -> None:
        sample = self._feed.sample
        if self._is_held() or sample.header.seen == self._planned_at_seen:
            return
        seen, has_model = sample.header.seen, self._live is not None
        if not self._last.next_is_due(self._every_ms, time.time(), sample.now, seen, has_model):
            return
        try:
            plan = self._plan()
            self._metrics.needed.set(0)
            self._feed.save()
            self._attempt(plan)
        except NotEnoughData as lack:
            self._metrics.needed.set(lack.more_ms / 1000)
            self._log_seldom(f"data {math.isnan(lack.more_ms)} {self._last.at}", str(lack))
        except BrokerError:
            raise
        except Exception as error:  # an exit would stop the sampling, and repeat the failure
            log.error(
                "Training failed, and the model stays as it is: %s",
                printable(str(error)),
                exc_info=not isinstance(error, RanwatchError),
            )
            self._note("failed", gate.Verdict({}, {}))
        self._planned_at_seen = sample.header.seen
        gc.collect()  # training leaves cycles, and the next full collection may be weeks away

    def _plan(self) -> Plan:
        feed, live = self._feed, self._live
        # Read the baselines first, so that the incidents cover every record that they have seen.
        learned = learned_baselines(self._kafka, self._group) if live else {}
        data, share = feed.dataset(), feed.sample.header.share
        plan = candidate.plan(data, live, self._first, share)
        if not live or (running := load_bundle(self._history.model)).manifest.id != live.id:
            return plan
        scored = unscored.scored_until(learned) if feed.exclusions.has_incidents_topic else {}
        data = unscored.with_incidents_left_out(
            data, scored, running, Conditions(self._lines, learned), feed.exclusions.accepts()
        )
        return candidate.plan(data, live, self._first, share)

    def _attempt(self, plan: Plan) -> None:
        live, left_out = self._live, plan.training.left_out
        log.info(
            "Training on %s records over %s, less %s for incidents or maintenance.",
            f"{plan.training.records:,}",
            format_duration(plan.training.span_ms),
            f"{left_out:,}",
        )
        if live and not self._feed.exclusions.has_incidents_topic:
            log.warning(
                "Topic %s is missing or hidden, so the incidents that are left out are those that "
                "the live model finds here. Check --output-prefix.",
                self._kafka.incidents_topic,
            )
        bundle, files = candidate.train(plan, live)
        try:
            self_test(bundle)
        except (ValueError, FloatingPointError) as error:
            raise TrainingError(f"Candidate {bundle.manifest.id} cannot score: {error}") from error
        verdict = gate.Verdict({}, {})
        if plan.held_out:
            learned = learned_baselines(self._kafka, self._group)
            running = load_bundle(self._history.model)
            if live and running.manifest.id == live.id:
                conditions = Conditions(self._lines, learned)
                verdict = gate.compare(running, bundle, plan.held_out, conditions)
        if gate.decide(self._history, live.id if live else None, bundle, files, verdict):
            self._note("rejected" if verdict.objections else "replaced", verdict)

    def _note(self, result: str, verdict: gate.Verdict) -> None:
        rejections = 0 if result == "replaced" else self._last.rejections
        if result == "rejected":
            rejections += 1
        self._last = Attempt(
            result=result,
            at=time.time(),
            seen=self._feed.sample.header.seen,
            feed_ts=self._feed.sample.now,
            reasons=list(verdict.objections),
            rejections=rejections,
            figures=verdict.figures,
        )
        self._last.save(self._attempt_file)
        self._metrics.attempts.labels(result).inc()
        self._metrics.show(self._last)

    def _read_live(self) -> Manifest | None:
        model = self._history.model
        return None if is_empty(model) else read_manifest(model)

    def _sample_for_live(self) -> None:
        first = self._first
        columns = Columns(time=first.time, cell=first.cell, ue=first.ue, timezone=first.timezone)
        self._feed.read_for(self._live, columns, first.window or TrainingSettings.window)

    def _is_held(self) -> bool:
        until = self._history.held_until()
        self._metrics.held.set(until is not None)
        if until:
            self._log_seldom(
                f"hold {until}",
                f"After a rollback, the live model is kept until "
                f"{datetime.fromtimestamp(until, UTC):%Y-%m-%d %H:%M} UTC. "
                "`ranwatch rollback --release` ends that sooner.",
            )
        return until is not None

    def _log_seldom(self, subject: str, text: str, level: int = logging.INFO) -> None:
        now = time.monotonic()
        self._next_log_at = {
            name: until for name, until in self._next_log_at.items() if until > now
        }
        if subject not in self._next_log_at:
            self._next_log_at[subject] = now + _REPEAT_SECONDS
            log.log(level, "%s", printable(text.replace("\n", " ")))
