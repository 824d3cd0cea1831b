"""A small cohort in three sites' CSV files, and analyses of it on a stack."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from fedmill_client import SiteData

TYPE = {
    "age": {"dtype": "float64", "nullable": True},
    "sex": {"dtype": "string", "categories": ["f", "m"]},
    "days": "int64",
    "died": "bool",
}
LINEAR = {"type": "glm", "family": "gaussian", "outcome": "days", "predictors": ["age", "sex"]}
_numbers = itertools.count(1)


class Cohort:
    """``rows`` says how many of them each site has."""

    def __init__(self, stack, folder, rows=None):
        self.stack, self.folder, self.rows = stack, folder, rows or {"a": 90, "b": 40, "c": 20}
        random, count = np.random.default_rng(0), sum(self.rows.values())
        age, male = random.normal(60, 10, count).round(1), random.random(count) < 0.5
        self.frame = pd.DataFrame(
            {
                "age": np.where(np.arange(count) % 15 == 14, np.nan, age),
                "sex": np.where(male, "m", "f"),
                "days": random.poisson(200 - age - 15 * male),
                "died": random.random(count) < 0.3 + 0.3 * male,
                "site": np.repeat(list(self.rows), list(self.rows.values())),
            }
        )
        self._clients = {}
        self.write()

    def write(self):
        for site in self.rows:
            self.frame[self.frame.site == site].to_csv(self.folder / f"{site}.csv", index=False)

    def spec(self, analysis=LINEAR, **keys):
        data = {"uri": "file:{site}.csv", "type": TYPE}
        return {
            "name": f"analysis-{next(_numbers)}",
            "sites": list(self.rows),
            "data": data,
            "analysis": analysis,
        } | keys

    def start(self, analysis=LINEAR, **keys):
        return self.stack.admin.runs.create(self.spec(analysis, **keys)).start()

    def site(self, name, **options):
        """The site's client. With options it is a new one, as after a restart."""
        if options or name not in self._clients:
            own = {"data": SiteData(self.folder), "state_dir": self.folder / "state" / name}
            self._clients[name] = self.stack.site(name, **own | options)
        return self._clients[name]

    def task(self, run, site):
        task = self.site(site).next_task(run.name, wait=60, kinds=("analyse",))
        assert task is not None, run.refresh().waiting_for
        return task

    def step(self, run, sites=None):
        """One round. Returns its record."""
        tasks = [self.task(run, site) for site in sites or self.rows]
        receipts = [task.analyse() for task in tasks]
        assert all(receipt.accepted for receipt in receipts)
        return self.stack.ended(run, tasks[0].round)

    def finish(self, run, sites=None):
        def loop(client):
            for task in client.tasks(run.name, kinds=("analyse",)):
                task.analyse()

        clients = [self.site(site) for site in sites or self.rows]
        with ThreadPoolExecutor(len(clients)) as pool:
            loops = [pool.submit(loop, client) for client in clients]
            try:
                run.wait(120)
            except BaseException:
                run.cancel()
                raise
            finally:
                for one in loops:
                    one.result()
        return run

    def least_squares(self, sites=None):
        """What ``LINEAR`` must find."""
        rows = self.frame[self.frame.site.isin(list(sites or self.rows))].dropna()
        x = np.column_stack([np.ones(len(rows)), rows.age, rows.sex == "m"])
        return dict(zip(("intercept", "age", "sex[m]"), np.linalg.lstsq(x, rows.days)[0], strict=True))


def estimates(result):
    return {name: term["estimate"] for name, term in result["coefficients"].items()}
