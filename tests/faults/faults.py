"""What can be done to a cluster. Each fault says whether it was really delivered."""

import threading
import time
from contextlib import suppress

import psutil

from tests.support.processes import wait_until

LEASE_SECONDS = 2
CHANCE_SECONDS = 4
"""How long a fault waits for its moment."""
UPLOAD, DOWNLOAD = r"^PUT .*/update", r"^GET .*/weights"
MESSAGES = ("offer", "boxes", "uploads", "confirmation", "shares", "outcome")


def kill_site(cluster, random):
    return _kill_one(cluster, random, cluster.sites)


def kill_coordinator(cluster, random):
    return _kill_one(cluster, random, cluster.coordinators)


def kill_forked_coordinator(cluster, random):
    """Kills one process of `serve --processes`, which its parent must replace."""
    parents = [psutil.Process(one.pid) for one in cluster.coordinators if cluster.is_up(one)]
    if not (forks := [fork for parent in parents for fork in parent.children()]):
        return False
    random.choice(forks).kill()
    return True


def kill_worker(cluster, random):
    return _kill_one(cluster, random, cluster.workers)


def kill_postgres(cluster, random):
    return _kill_one(cluster, random, [cluster.postgres])


def kill_redis(cluster, random):
    return _kill_one(cluster, random, [cluster.redis])


def kill_redis_at_work(cluster, random):
    """Kills Redis while a worker holds a job, which the worker then finishes."""
    if not cluster.redis.alive or not (caught := _catch_at_work(cluster)):
        return False
    cluster.kill(cluster.redis)
    caught[0].thaw()
    return True


def fence_postgres(cluster, random):
    """Makes the database read-only under its open connections for a moment, as a failover does."""
    if not cluster.is_up(cluster.postgres):
        return False
    cluster.postgres.make_read_only()
    time.sleep(random.uniform(0.3, 1.5))
    cluster.postgres.make_read_only(False)
    return True


def flush_redis(cluster, random):
    if is_up := cluster.redis.alive:
        cluster.redis.flush()
    return is_up


def kill_at_work(cluster, random):
    """Kills the worker, or the embedded coordinator, while it holds a job."""
    if caught := _catch_at_work(cluster):
        cluster.kill(caught[0])
    return bool(caught)


def freeze_past_lease(cluster, random):
    """Suspends the holder of a job until its lease has ended and, if another can, until that has taken over."""
    if not (caught := _catch_at_work(cluster)):
        return False
    process, fence = caught
    time.sleep(LEASE_SECONDS * 1.1)
    if sum(map(cluster.is_up, cluster.workers)) == 2:
        # A worker that is frozen inside a transaction keeps its locks until Postgres ends that, after 10 s.
        with suppress(TimeoutError):
            wait_until(lambda: not cluster.rows(f"SELECT 1 FROM jobs WHERE fence = '{fence}'"), 15)
    process.thaw()
    return True


def cut_upload(cluster, random):
    return _spring(cluster, "request", UPLOAD, random.randrange(500, 500_000))


def cut_download(cluster, random):
    return _spring(cluster, "reply", DOWNLOAD, random.randrange(500, 2_000_000))


def cut_small_upload(cluster, random):
    return _spring(cluster, "request", UPLOAD, random.randrange(500, 70_000))


def cut_inline_model(cluster, random):
    return _spring(cluster, "reply", r"^POST .*/tasks\?", random.randrange(500, 70_000))


def drop_upload_reply(cluster, random):
    return _spring(cluster, "reply", UPLOAD, 0)


def drop_task_reply(cluster, random):
    return _spring(cluster, "reply", r"^POST .*/tasks\?", 0)


def proxy_error(cluster, random):
    route = random.choice([UPLOAD, DOWNLOAD, r"^POST .*/tasks\?"])
    return _spring(cluster, "request", route, 0, status=random.choice([500, 502, 504, 520, 524]))


def proxy_body_limit(cluster, random):
    """Refuses one upload or part for its size, after which that site sends smaller parts until it is restarted."""
    return _spring(cluster, "request", UPLOAD, 0, status=413)


def drop_phase_reply(cluster, random):
    return _spring(cluster, "reply", _a_phase(random), 0)


def proxy_error_in_phase(cluster, random):
    return _spring(cluster, "request", _a_phase(random), 0, status=random.choice([502, 504]))


def kill_site_in_phase(cluster, random):
    """Kills a site at the moment when the coordinator answers some site's message."""
    return _kill_in_phase(cluster, random, cluster.sites)


def kill_coordinator_in_phase(cluster, random):
    return _kill_in_phase(cluster, random, cluster.coordinators)


ON_THE_LINK = [cut_upload, cut_download, drop_upload_reply, drop_task_reply, proxy_error, proxy_body_limit]
AT_WORK = [freeze_past_lease, kill_at_work]
QUICK = [*ON_THE_LINK, flush_redis, kill_site]
"""These need no server to be restarted, so a long run has twice as many of them."""
EMBEDDED = [*ON_THE_LINK, *AT_WORK, kill_site, kill_coordinator]
DISTRIBUTED = [
    *ON_THE_LINK,
    *AT_WORK,
    kill_redis_at_work,
    flush_redis,
    fence_postgres,
    kill_site,
    kill_coordinator,
    kill_worker,
    kill_redis,
    kill_postgres,
]
"""Within a burst, faults come in this order: those that need a moving run before those that stop it."""
IN_PHASES = [drop_phase_reply, proxy_error_in_phase, kill_site_in_phase, kill_coordinator_in_phase]


def kinds_for(features):
    kinds = DISTRIBUTED if "distributed" in features else EMBEDDED
    if "small" in features:
        instead = {cut_upload: cut_small_upload, cut_download: cut_inline_model}
        kinds = [instead.get(kind, kind) for kind in kinds]
    if "processes" in features:
        kinds = [*kinds, kill_forked_coordinator]
    place = len(ON_THE_LINK)
    return [*kinds[:place], *IN_PHASES, *kinds[place:]] if "secure" in features else kinds


def _a_phase(random):
    return f"/secure/{random.choice(MESSAGES)}"


def _kill_in_phase(cluster, random, processes):
    if not (alive := [process for process in processes if process.alive]):
        return False
    victim, done = random.choice(alive), threading.Event()
    sprung = _spring(cluster, "reply", _a_phase(random), 0, action=lambda: (cluster.kill(victim), done.set()))
    return sprung and done.wait(30)


def _kill_one(cluster, random, processes):
    order = random.sample(processes, len(processes))
    victim = next(filter(cluster.is_up, order), None)
    if victim:
        cluster.kill(victim)
    return victim is not None


def _catch_at_work(cluster):
    until = time.monotonic() + CHANCE_SECONDS
    while time.monotonic() < until:
        if caught := cluster.freeze_at_work():
            return caught
        time.sleep(0.004)
    return None


def _spring(cluster, direction, pattern, after, **how):
    trap = cluster.proxy.trap(direction, pattern, after, **how)
    with suppress(TimeoutError):
        wait_until(lambda: trap.sprung, CHANCE_SECONDS)
    cluster.proxy.traps.remove(trap)
    return bool(trap.sprung)
