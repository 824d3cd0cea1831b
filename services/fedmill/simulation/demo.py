"""``fedmill demo``: eight sites train one network through a real coordinator."""

import threading
from contextlib import suppress

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from fedmill.simulation import digits, network
from fedmill.simulation.cluster import LocalCluster, local_cluster
from fedmill.simulation.digits import Examples
from fedmill.simulation.scheduler import Scheduler
from fedmill_client import Run, Task

SITES = ["accra", "bergen", "cusco", "delhi", "essen", "fargo", "genoa", "hanoi"]
SEED = 0
EPOCHS, LEARNING_RATE = 3, 0.2


def run_demo(console: Console, rounds: int, stay: bool, port: int, device: str, secure: bool = False) -> None:
    training, held_out = digits.split(SITES, SEED)
    console.print(_holdings(training))
    with local_cluster(None, port, device) as cluster:
        if stay:
            console.print(f"Dashboard: {cluster.url}\nToken: {cluster.admin_token}\n", soft_wrap=True)
        run = _federate(console, cluster, rounds, training, held_out, secure)
        if secure:
            _explain_secure(console, run)
        _compare(console, run, training, Examples.pooled(list(held_out.values())))
        if stay:
            console.print(f"\nThe dashboard stays up at {cluster.url} until you press Ctrl-C.")
            with suppress(KeyboardInterrupt):
                threading.Event().wait()


def _federate(
    console: Console,
    cluster: LocalCluster,
    rounds: int,
    training: dict[str, Examples],
    held_out: dict[str, Examples],
    secure: bool,
) -> Run:
    random = np.random.default_rng(SEED)
    spec = {
        "name": "digits",
        "rounds": rounds,
        "sites": SITES,
        "seed": SEED,
        "config": {"epochs": EPOCHS, "lr": LEARNING_RATE},
        "optimizer": {"type": "sgd", "momentum": 0.7},
        "secure": secure,
        "measurements": ["aggregate_norm" if secure else "update_norm"],
        "evaluate": {"cross_site": True},
        "best": {"metric": "accuracy"},
    }

    def handle(task: Task) -> None:
        weights = task.weights("numpy")
        if task.kind == "train":
            own = training[task.site]
            trained, loss = network.train(weights, own, random, **task.config)
            task.submit(trained, examples=len(own), metrics={"loss": loss}, share=not secure)
        else:
            own = held_out[task.site]
            task.report(examples=len(own), metrics={"accuracy": network.accuracy(weights, own)})

    run = cluster.admin.runs.create(spec, network.initial(SEED))
    columns = (TextColumn("Training over HTTP"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True) as progress:
        for round in progress.track(Scheduler(cluster, run, handle, 1).rounds(), total=rounds):
            accuracy = run.model(round.model).metrics["accuracy"]
            console.print(
                f"round {round.number:>2}   {round.accepted} updates   loss {round.metrics['loss']:.3f}   "
                f"held-out accuracy {accuracy:6.1%}"
            )
    return run


def _explain_secure(console: Console, run: Run) -> None:
    rounds = run.rounds()
    bound = max(round.measurements["rounding_bound"] for round in rounds)
    console.print(
        f"\nEvery update was masked. Each sum took the shares of {rounds[-1]['secure']['threshold']} sites to open, "
        f"and the encoding moved no value of it by more than {bound:.1e}."
    )


def _compare(console: Console, run: Run, training: dict[str, Examples], held_out: Examples) -> None:
    """Each of the three makes the same number of passes over its data, from the same initial network."""

    def trained_on(examples: Examples) -> float:
        random, epochs = np.random.default_rng(SEED), EPOCHS * run.completed_rounds
        trained, _ = network.train(network.initial(SEED), examples, random, epochs=epochs, lr=LEARNING_RATE)
        return network.accuracy(trained, held_out)

    with console.status("Training without federation, to compare"):
        alone, site = max((trained_on(examples), site) for site, examples in training.items())
        pooled = trained_on(Examples.pooled(list(training.values())))
    federated = network.accuracy(run.model("latest").weights("numpy"), held_out)

    console.print(f"\n[bold]Accuracy on {len(held_out)} held-out digits")
    table = Table(box=None, show_header=False)
    table.add_row(f"one site alone ({site}, the best)", f"{alone:.1%}")
    table.add_row("federated", f"{federated:.1%}", style="bold green")
    table.add_row("all data pooled", f"{pooled:.1%}")
    console.print(table)


def _holdings(training: dict[str, Examples]) -> Table:
    table = Table("site", title="Handwritten digits at each site", box=None, title_style="bold")
    for digit in range(10):
        table.add_column(str(digit), justify="right")
    for site, examples in training.items():
        table.add_row(site, *(str(count or "·") for count in np.bincount(examples.labels, minlength=10)))
    table.add_row()
    return table
