"""fedmill's two stacks, running this checkout or the first release."""

import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.peers import ROOT
from tests.releases.catalog import RELEASES, TODAY, Source
from tests.support.postgres import Postgres
from tests.support.redis import Redis
from tests.support.stacks import Stack, run_fedmill

RELEASE = RELEASES[0]


def source_of(*, released: bool) -> Source:
    """The release's is kept beside the peers, and with it its compiled kernels."""
    if not released:
        return TODAY
    if not (home := ROOT / f"fedmill-{RELEASE}").exists():
        shutil.move(RELEASE.export(home.with_name("unpacking")).root, home)
    return Source(home)


class _Stack(Stack):
    def migrate(self):
        run_fedmill("migrate", env=self.env).check_returncode()


@contextmanager
def running(directory: Path, *, distributed: bool, released: bool = False, env=None, **options):
    """Every process that is given the stack's ``env`` runs that source, which is checked at the end."""
    source, imports = source_of(released=released), directory / "imports"
    with ExitStack() as exits:
        servers = [exits.enter_context(kind(directory)) for kind in (Postgres, Redis) if distributed]
        env = source.environment(imports) | (env or {})
        yield exits.enter_context(_Stack(directory, *servers, env=env, **options))
    source.check(imports)
