"""What a channel is sent next, and what its answer changes."""

import pytest

from cronward.core.alerts.receipt import Receipt
from cronward.core.delivery.outcomes import retry_delay, settle
from cronward.core.delivery.pace import MONITOR, RUNNER, Pace
from cronward.core.delivery.pending import Pending, Progress
from cronward.core.delivery.turns import Caller, next_turn
from cronward.core.times import DAY, HOUR, NEVER


class Outbox:
    """One channel's waiting alerts. `fate_of` answers for a message, which is a list of (job, kind)."""

    def __init__(self, fate_of):
        self.fate_of, self.now, self.waiting, self.posted = fate_of, 1e9, {}, 0

    def post(self, *alerts):
        for alert in alerts:
            self.posted += 1
            self.waiting[self.posted] = Pending(self.posted, *alert.split())

    def run(self, later=HOUR):
        """The messages that one run tries."""
        self.now += later
        caller, messages = Caller(RUNNER, since=self.now), []
        while turn := next_turn(list(self.waiting.values()), Pace(), caller, self.now).alerts:
            self.now += 1
            messages.append([f"{alert.job} {alert.kind}" for alert in turn])
            receipt = Receipt(self.fate_of(messages[-1]), in_digest=len(turn) > 1)
            self._apply(settle(list(self.waiting.values()), turn, [receipt] * len(turn), self.now))
        return messages

    def _apply(self, settled):
        for number in settled.hurried:
            self._set(number, self.waiting[number].progress._replace(tried_at=0))
        for number, receipt, progress in settled.tried:
            self._set(number, progress)
            if receipt.arrived:
                del self.waiting[number]
        for overtaken in settled.overtaken:
            for number in set(overtaken.ids) - {overtaken.kept}:
                del self.waiting[number]
            if overtaken.kept:
                self._set(overtaken.kept, Progress())

    def _set(self, number, progress):
        self.waiting[number] = self.waiting[number]._replace(progress=progress)


def test_retries_start_at_once_and_back_off_to_a_limit():
    assert [retry_delay(tries) for tries in (1, 2, 3, 7, 10**6)] == [0, 30, 60, 900, 900]
    outbox = Outbox(lambda _: "down")
    outbox.post("a failed")
    assert [len(outbox.run(later)) for later in (1, 1, 28, 2, 58, 2)] == [1, 1, 0, 1, 0, 1]


def test_a_clock_that_stepped_back_holds_nothing_up():
    outbox = Outbox(lambda _: "down")
    outbox.post("a failed")
    assert [len(outbox.run(later)) for later in (1, 1, 1, -HOUR, 1)] == [1, 1, 0, 1, 0]
    for tempo in (RUNNER, MONITOR):
        assert Pace().begin(HOUR, tempo, 9).wait(HOUR + 1, tempo) == tempo.pause - 1
        assert Pace().begin(HOUR, tempo, 9).wait(0, tempo) == 0


def test_a_refused_recovery_holds_up_neither_other_jobs_nor_its_own():
    outbox = Outbox(lambda message: "refused" if message == ["a recovered"] else "sent")
    outbox.post("a recovered", "b failed")
    assert ["b failed"] in outbox.run()
    outbox.post("a failed")
    assert outbox.run(1) == [["a failed"]]
    assert not outbox.waiting


def test_a_jobs_alerts_keep_their_order_until_the_oldest_has_failed_twice():
    outbox = Outbox(lambda message: "refused" if message == ["a timeout"] else "sent")
    outbox.post("a timeout", "a recovered")
    assert outbox.run() == [["a timeout"]]
    assert outbox.run()[:2] == [["a timeout"], ["a recovered"]]


def test_an_unknown_fate_is_tried_three_times_and_once_more_after_an_answer():
    outbox = Outbox(lambda message: "unknown" if message == ["a failed"] else "sent")
    outbox.post("a failed")
    assert [len(outbox.run()) for _ in range(5)] == [1, 1, 1, 0, 0]
    for later, expected in ((1, [["a failed"]]), (1, []), (DAY, [["a failed"]])):
        outbox.post("b notice")
        assert outbox.run(later) == [["b notice"], *expected]
    assert list(outbox.waiting) == [1]


@pytest.mark.parametrize(("fate", "runs"), [("refused", 1), ("down", 12)])
def test_one_alert_that_spoils_a_digest_is_found(fate, runs):
    outbox = Outbox(lambda message: fate if "j37 failed" in message else "sent")
    outbox.post(*(f"j{number} failed" for number in range(100)))
    for _ in range(runs):
        outbox.run()
    assert [alert.job for alert in outbox.waiting.values()] == ["j37"]


def test_a_backlog_is_retried_as_one_and_news_does_not_join_it():
    outbox = Outbox(lambda _: "down")
    for number in range(40):
        outbox.post(f"j{number} failed")
        assert outbox.run(0.5)[0] == [f"j{number} failed"] or number < 6
    assert len(outbox.run()) <= 2
    assert outbox.run(1) == []


def test_what_a_failing_channel_left_untried_backs_off_too():
    turn = [Pending(number, str(number), "failed") for number in (1, 2, 3)]
    receipts = [Receipt("sent"), Receipt("down", "429", retry_after=7), Receipt("untried")]
    assert [tried.progress.backoff for tried in settle(turn, turn, receipts, 1e9).tried[1:]] == [7, 7]


def test_a_lane_that_another_process_is_sending_is_left_alone():
    waiting = [Pending(1, "a", "failed", is_claimed=True), Pending(2, "a", "recovered"), Pending(3, "b", "failed")]
    assert next_turn(waiting, Pace(), Caller(RUNNER), 1e9).alerts == waiting[2:]
    assert next_turn(waiting[:2], Pace(), Caller(RUNNER), 1e9) == ((), NEVER)


def test_the_monitor_pauses_once_its_burst_is_spent():
    pace = Pace()
    for _ in range(10):
        assert pace.wait(1e9, MONITOR) == 0
        begun = pace.begin(1e9, MONITOR, 1)
        pace = begun.end(begun, was_digest=False)
    assert pace.wait(1e9, MONITOR) == 5


def test_a_slow_avalanche_of_alerts_is_a_few_messages():
    pace, waiting, sizes = Pace(), [], []
    for tenth in range(400):
        now = 1e9 + tenth / 10
        waiting += [Pending(tenth, str(tenth), "failed")] * (tenth < 300)
        turn = next_turn(waiting, pace, Caller(MONITOR), now)
        if not turn.wait:
            sizes.append(len(turn.alerts))
            waiting, begun = waiting[sizes[-1] :], pace.begin(now, MONITOR, sizes[-1])
            pace = begun.end(begun, was_digest=sizes[-1] > 1)
    assert sum(sizes) == 300
    assert sizes[0] == 1
    assert len(sizes) <= MONITOR.burst + 7


@pytest.mark.parametrize("stagger", [False, True])
def test_five_runs_that_fail_together_each_send_their_own_alert_and_a_sixth_waits(stagger):
    pace, waiting = Pace(), [Pending(number, str(number), "failed") for number in range(6)]
    for number in range(5):
        turn = next_turn(waiting[: number + 1 if stagger else 5], pace, Caller(RUNNER, str(number)), 1e9)
        assert turn == ([waiting[number]], 0)
        pace, waiting[number] = pace.begin(1e9, RUNNER, 1), waiting[number]._replace(is_claimed=True)
    assert next_turn(waiting, pace, Caller(RUNNER), 1e9).wait == RUNNER.pause
    assert next_turn(waiting[5:], pace, Caller(RUNNER), 1e9).wait == 0


@pytest.mark.parametrize(("sends_left", "together"), [(NEVER, 1), (4, 1), (3.9, 4), (0.5, 4)])
def test_alerts_go_together_when_there_is_no_time_to_send_each_alone(sends_left, together):
    waiting = [Pending(number, f"job{number}", "failed") for number in range(1, 5)]
    assert len(next_turn(waiting, Pace(), Caller(RUNNER, sends_left=sends_left), 1e9).alerts) == together
