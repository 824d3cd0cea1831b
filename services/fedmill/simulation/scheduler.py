"""Runs the simulated sites in turn, in an order that the seed fixes."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from fedmill.federation.rounds.sampling import lot
from fedmill.simulation.cluster import LocalCluster
from fedmill_client import Record, Run, Task
from fedmill_client.errors import Conflict, Invalid
from fedmill_client.operator.run import poll
from fedmill_client.site.receipt import TAKING_TURNS

Handle = Callable[[Task], object]


class Scheduler:
    def __init__(self, cluster: LocalCluster, run: Run, handle: Handle, concurrency: int) -> None:
        self._cluster, self._run, self._handle, self._concurrency = cluster, run, handle, concurrency
        spec = run.spec
        listed = (spec["data"] or {}).get("uris") or spec["sites"]
        if listed == "*":
            raise Invalid('sites: a simulation must know its sites, so list them in place of "*"')
        self._sites: list[str] = sorted(listed)

    def rounds(self) -> Iterator[Record]:
        """Drives the run to its end, and yields each round's record once its model has been scored."""
        run = self._run
        self._cluster.enrol(self._sites)
        self._score()
        run.start()
        while run.completed_rounds < run.total_rounds:
            number = run["current_round"]
            self._train(number)
            poll(lambda: run.round(number).ended_at is not None, None, str)  # noqa: B023
            self._cluster.close_sites(wait=True)
            if run.refresh().state != "running" and run.completed_rounds < run.total_rounds:
                raise Conflict(f"run {run.name!r} is {run.state}: {run.reason}")
            self._score()
            yield run.round(number)

        def has_ended() -> bool:
            self._score()
            return run.refresh().ended_at is not None

        poll(has_ended, None, str)

    def _train(self, number: int) -> None:
        """Only as many sites train as the round has room for, so that speed does not decide who counts."""
        had_turn = set(self._cluster.declined)

        def has_closed() -> bool:
            while (round := self._run.round(number)).state == "open":
                if (secure := round.get("secure")) and secure["phase"] != "offer":
                    return self._has_opened(number)
                answers = secure["offered"] if secure else round.accepted
                waiting = set(round.invited or self._sites) - had_turn
                if not waiting:
                    can_invite_more = round.settings["deadline"] and len(had_turn) < len(self._sites)
                    if answers < round.settings["min_updates"] and not can_invite_more:
                        raise Conflict(f"every site has had its turn. {self._run.refresh().waiting_for}")
                    return False
                queue = sorted(waiting, key=lambda site: lot(self._run.spec["seed"], number, site))
                chosen = queue[: round.settings["updates_per_round"] - answers]
                had_turn.update(chosen)
                self._each(chosen, lambda site: self._train_at(site, number))
            return True

        poll(has_closed, None, str)

    def _has_opened(self, number: int) -> bool:
        """Whether a secure round's phases are over. Raises if too few sites are left for that."""
        # In this order, since a site leaves the phases only after the coordinator has its last message.
        in_phases, round = self._cluster.in_phases, self._run.round(number)
        if round.state != "open" or not (secure := round.get("secure")):
            return True
        if secure["sent"] + len(in_phases.intersection(secure["awaited"])) < secure["needed"]:
            raise Conflict(f"too few sites are left to open the sum. {self._run.refresh().waiting_for}")
        return False

    def _train_at(self, site: str, number: int) -> None:
        with self._cluster.site(site) as client:
            # The clock may have closed the round, and a task from the next one must wait for its turn.
            if (
                self._run.spec["min_updates"] < self._run.spec["updates_per_round"]
                and self._run.round(number).state != "open"
            ):
                return
            if task := client.next_task(self._run.name, kinds=["train", "analyse"]):
                turns = TAKING_TURNS.set(self._concurrency < len(self._sites))
                try:
                    self._handle(task)
                finally:
                    TAKING_TURNS.reset(turns)

    def _score(self) -> None:
        if self._run.spec["evaluate"]:
            self._each([site for site in self._sites if site not in self._cluster.declined], self._score_at)

    def _score_at(self, site: str) -> None:
        last = None
        with self._cluster.site(site) as client:
            while task := client.next_task(self._run.name, kinds=["evaluate"]):
                if task.id == last:
                    raise Invalid("handle must answer an evaluate task, with task.report or task.fail")
                self._handle(task)
                if client._outlet.gate.declined:
                    return
                last = task.id

    def _each(self, sites: Sequence[str], turn: Callable[[str], None]) -> None:
        def named_turn(site: str) -> None:
            try:
                turn(site)
            except Exception as error:
                error.add_note(f"raised at site {site!r}")
                raise

        if self._concurrency == 1:
            for site in sites:
                named_turn(site)
            return
        pool = ThreadPoolExecutor(self._concurrency, "site")
        try:
            for future in as_completed([pool.submit(named_turn, site) for site in sites]):
                future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
