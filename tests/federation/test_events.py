import json
from concurrent.futures import ThreadPoolExecutor

from tests.support.files import w


def test_the_log_says_who_did_what_and_streams_as_it_happens(stack):
    run = stack.new_run(sites=["a"], start=False)
    followed = (
        stack.client(stack.admin.tokens.create(f"{run.name}-reader", "viewer").token)
        .runs.get(run.name)
        .events(follow=True)
    )
    before = [next(followed), next(followed)]
    with ThreadPoolExecutor() as pool:
        live = pool.submit(list, followed)
        task = stack.task(run.start(), "a")
        task.fail("line\u2028separator\nevent: end")
        task.submit(w(1, 1), examples=1)
        events = before + live.result()

    assert events == list(run.events())
    assert [(event.actor, event.kind) for event in events] == [
        ("admin", "run.created"),
        ("admin", "model.added"),
        ("admin", "run.started"),
        ("admin", "round.opened"),
        ("site:a", "task.failed"),
        ("site:a", "update.accepted"),
        ("site:a", "round.closed"),
        ("fedmill", "round.completed"),
        ("fedmill", "run.finished"),
    ]
    assert list(run.events(tail=2)) == list(run.events(after=events[-3].id)) == events[-2:]

    resumed = stack.http.get(
        f"/v1/runs/{run.name}/events/stream", headers={"Last-Event-ID": str(events[-2].id)}
    )
    data = [json.loads(line[6:]) for line in resumed.text.split("\n") if line.startswith("data: ")]
    assert (resumed.headers["content-type"].split(";")[0], data) == ("text/event-stream", [events[-1], {}])
