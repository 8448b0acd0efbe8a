"""A soak: rounds of load, each followed by a quiet point."""

import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from soak import quiet_point, resources
from soak.answers import error_of, essence_of
from soak.client import KINDS, Client
from soak.health import HealthWatch
from soak.ledger import Ledger
from soak.report import Report
from soak.resources import MIB
from soak.wire import BROKEN, exchange

CLIENTS = 64
LONGEST_ROUND = 60  # Seconds of load.
SAMPLES_IN_A_ROUND = 40
MEASURING = 5.5  # Seconds, within which a server returns its freed memory.


class Soak:
    """One run against `servers`, which it shuts down in the end."""

    def __init__(self, servers, seed, pause, health_patience, show_progress=lambda line: None):
        self.report = Report()
        self._servers = servers
        self._pause = pause
        self._show_progress = show_progress
        self._ledgers = [Ledger(target, self.report) for target in servers.targets]
        self._watches = [
            HealthWatch(each, health_patience, self.report) for each in servers.targets
        ]
        self._chance = random.Random(seed)
        self._answers = []  # Of this round, with their requests.
        self._compared = 0
        self._clients = [Client(at, seed, self._ledgers, self._answers) for at in range(CLIENTS)]
        self._idle_sockets = {
            target.name: resources.holdings_of(target.server.process.pid).sockets
            for target in servers.targets
        }
        self._points = {target.name: [] for target in servers.targets}

    def run(self, seconds):
        """Loads the servers for `seconds` in all, or to the end of the first round that fails."""
        rounds = max(1, round(seconds / LONGEST_ROUND))
        with ExitStack() as stack:
            for watch in self._watches:
                stack.enter_context(watch)
            try:
                for _ in range(rounds):
                    self._load(seconds / rounds)
                    self._check_quiet_point(MEASURING if rounds > 1 else 0)
                    if self.report.failed():
                        break
                self._describe_servers()
            except (*BROKEN, KeyError) as cause:  # /proc lacks keys for a process that has ended.
                self.report.fail("crashes", f"a server stopped answering: {cause!r}")
        self._describe_requests()
        if len(resources.after_warm_up(self._points["router"])) >= resources.FEWEST_POINTS:
            self._judge_coverage()
            self._judge_growth()
        else:
            self.report.unjudged |= {"coverage", "growth"}
        self._judge_exits()
        return self.report

    def _load(self, seconds):
        started, stop = time.monotonic(), threading.Event()
        with ThreadPoolExecutor(CLIENTS) as threads:
            try:
                runs = [
                    threads.submit(client.run, started, self._pause, stop)
                    for client in self._clients
                ]
                time.sleep(seconds)
            finally:
                stop.set()
        for run in runs:
            run.result()

    def _check_quiet_point(self, measuring):
        self._compare_samples()
        for target in self._servers.targets:
            quiet_point.await_stillness(target, self._idle_sockets[target.name], self.report)
        for client in self._clients:
            client.release_deaf_readers()
        for ledger in self._ledgers:
            ledger.reconcile_log()
            if ledger.target.swaps:  # Its memory depends on which models are loaded.
                quiet_point.unload_models(ledger.target, self.report)
            else:
                ledger.reconcile_counters(ledger.target.server.ok("/status")["requests"])
        line = f"{self._sum('outcomes').total():7} requests"
        targets = self._servers.targets
        points = quiet_point.least_holdings(targets, measuring)
        for target, point in zip(targets, points, strict=True):
            self._points[target.name].append(point)
            quiet_point.check_places(target, self.report)
            line += f"; {target.name} {point.memory / MIB:.2f} MiB"
            line += f", {point.threads} threads, {point.descriptors} descriptors"
        self._show_progress(line)

    def _compare_samples(self):
        count = min(len(self._answers), SAMPLES_IN_A_ROUND)
        if count == 0:
            self.report.fail("answers", "a round brought none")
        for request, reply in self._chance.sample(self._answers, count):
            cold = exchange(self._servers.cold.port, request)
            if (error := error_of(cold)) or essence_of(cold) != essence_of(reply):
                cause = error or "it differs from its cold run"
                self.report.fail("answers", f"{request.id}: {cause}: {json.dumps(request.body)}")
        self._compared += count
        self._answers.clear()

    def _sum(self, counter):
        return sum((getattr(ledger, counter) for ledger in self._ledgers), Counter())

    def _describe_servers(self):
        figures = self.report.figures
        for ledger in self._ledgers:
            target = ledger.target
            peak = resources.peak_memory_of(target.server.process.pid) / MIB
            if target.swaps:
                strain = f"{ledger.model_loads} model loads"
            else:
                status = target.server.ok("/status")
                counts = ", ".join(f"{count} {name}" for name, count in status["requests"].items())
                figures["counts"].append(f"{target.name}: {ledger.describe_counts()}; {counts}")
                strain = (
                    f"{status['cache']['hits']} cache hits, "
                    f"{status['state']['evictions']} evictions, "
                    f"{status['admission']['parked']} parked, "
                    f"{status['disk']['reads']} read from disk, "
                    f"{status['speculation']['accepted_tokens']} drafted tokens accepted"
                )
            figures["coverage"].append(f"{target.name}: {strain}; at most {peak:.1f} MiB resident")

    def _describe_requests(self):
        figures = self.report.figures
        outcomes, kinds = self._sum("outcomes"), self._sum("kinds")
        figures["answers"].append(f"{self._compared} compared with cold runs")
        figures["requests"] += [f"{count} {outcome}" for outcome, count in outcomes.most_common()]
        figures["counts"].append(f"{outcomes.total()} requests held against the logs")
        figures["overload"].append(f"{outcomes['refused for overload']} refusals under load")
        seconds = [each for watch in self._watches for each in watch.seconds]
        figures["health"].append(f"{len(seconds)} checks, the slowest {max(seconds):.2f} s")
        rarest = min(KINDS, key=kinds.__getitem__)
        figures["coverage"].append(f"{len(KINDS)} kinds; the rarest, {rarest}: {kinds[rarest]}")

    def _judge_coverage(self):
        if missing := sorted(set(KINDS) - set(self._sum("kinds"))):
            self.report.fail("coverage", f"these never went as meant: {', '.join(missing)}")
        if not self._sum("outcomes")["refused for overload"]:
            self.report.fail("coverage", "the load never filled a queue")

    def _judge_growth(self):
        for name, all_points in self._points.items():
            points = resources.after_warm_up(all_points)
            first, last = resources.memory_floors(points)
            self.report.figures["growth"].append(
                f"{name}, over {len(points)} quiet points: memory {first / MIB:.2f} to "
                f"{last / MIB:.2f} MiB; threads {points[0].threads} to {points[-1].threads}; "
                f"descriptors {points[0].descriptors} to {points[-1].descriptors}"
            )
            for grown in resources.growth_in(points):
                self.report.fail("growth", f"{name}: its {grown} grew")

    def _judge_exits(self):
        """Sanitizers report through the exit status too."""
        statuses = self._servers.shut_down()
        self.report.figures["crashes"].append(f"exit statuses: {statuses}")
        for name, status in statuses.items():
            if status != 0:
                self.report.fail("crashes", f"{name}: {self._servers.all[name].log()[-500:]}")
