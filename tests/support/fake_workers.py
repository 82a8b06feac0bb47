"""Fresh processes with known replies, in this process."""

from pathlib import Path

from pytest_clperf.gate.conductor import Conductor
from pytest_clperf.gate.rerun import Rerun
from pytest_clperf.judge.evidence import Evidence, judge
from pytest_clperf.measure.job import Job
from pytest_clperf.session.options import Given, Options
from pytest_clperf.workers.messages import Done, Offer, Test
from pytest_clperf.workers.pool import Side


class FakePool:
    """`run(number, job)` is that worker's reply: a record, a `Done` or an error."""

    is_reusable = False

    def __init__(self, run, tests=()):
        self.run, self.asked, self.jobs, self.started = run, [], [], set()
        self.tests = lambda: {name: Test(slugs=(None,)) for name in tests}

    @classmethod
    def of(cls, *replies):
        """Worker n gives the n-th reply, or the last."""
        return cls(lambda number, job: replies[min(number, len(replies) - 1)])

    def start(self, numbers):
        self.started.update(numbers)

    def get(self, number):
        self.number = number
        return self

    def ask(self, request, timeout):
        if isinstance(request, Job):
            self.asked.append(self.number)
            self.jobs.append(request)
            reply = self.run(self.number, request)
            if isinstance(reply, Exception):
                raise reply
            self.done = reply if isinstance(reply, Done) else Done("passed", records=[reply])
            if not (request.turns and self.done.records):
                return self.done
        elif request == "go on":
            return self.done
        (record,) = self.done.records
        samples = {name: [quiet] * 3 for name, (quiet, _) in record.processes[0].levels.items()}
        return Offer(record.key[1], samples)

    def trim(self):
        pass

    close = dismiss = trim

    def start_on_spare_cores(self, most):
        pass


def settle(reruns, saving=None, budget=None):
    conductor = Conductor(Options(Given(), Path(), None), print, saving)
    conductor.budget = budget or conductor.budget
    conductor.confirm(reruns)


def against(first, ours, theirs, budget=None, saving=None):
    """The judged record, after `--cl-against` has had its way with the two pools."""
    case = Evidence([first], "main", in_turns=True)
    rerun = Rerun([case], Job(with_proof=True), 1, Side(ours), Side(theirs, "main"))
    settle([rerun], saving, budget)
    return judge(case)
