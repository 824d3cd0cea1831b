"""A throwaway S3 server."""

import re
import secrets
from pathlib import Path

import httpx
import obstore.exceptions
import obstore.store

from tests.support.processes import Process, free_port
from tests.support.programs import locate

PARTS = ("master", "volume", "filer", "s3")


def loopback_flags(directory, ports):
    """Flags that keep ``weed server`` on loopback and its data in ``directory``, given each part's port."""
    flags = [f"-dir={directory}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0"]
    flags += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-volume.minFreeSpace=100MiB"]
    for part in PARTS:
        flags += [f"-{part}.port={ports[part]}", f"-{part}.port.grpc={free_port()}"]
    return flags


class SeaweedFS(Process):
    """A server on loopback that checks signatures, with its data and log in ``directory``."""

    def __init__(self, directory):
        self.ports = {part: free_port() for part in PARTS}
        self.endpoint = f"http://127.0.0.1:{self.ports['s3']}"
        keys = {"AWS_ACCESS_KEY_ID": "fedmill", "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16)}
        argv = [locate("weed"), "server", "-s3", "-master.telemetry=false", "-volume.preStopSeconds=0"]
        argv += ["-volume.max=2000", "-master.volumeSizeLimitMB=1000", "-master.peers=none"]
        argv += ["-master.electionTimeout=500ms", "-master.heartbeatInterval=100ms"]  # For quick restarts.
        argv += loopback_flags(Path(directory).resolve(), self.ports)
        super().__init__(argv, keys, log=Path(directory, "seaweedfs.log"), cwd=directory)

    def stop(self, timeout=2):
        return super().stop(timeout)  # It would linger for half a minute.

    def kill(self):
        super().kill()
        # Its parts also talk through sockets at a path that no flag sets.
        for flag in self.argv:
            if grpc := re.fullmatch(r"-(\w+)\.port\.grpc=(\d+)", flag):
                Path(f"/tmp/seaweedfs-{grpc[1]}-grpc-{grpc[2]}.sock").unlink(missing_ok=True)

    def ready(self):
        # Only a write shows that all four parts have found each other.
        try:
            httpx.get(f"{self.endpoint}/healthz", trust_env=False).raise_for_status()
            self._make("ready")
            settings = {name.lower(): value for name, value in self.env.items()}
            obstore.store.S3Store(
                "ready",
                config=settings | {"endpoint": self.endpoint, "region": "us-east-1"},
                client_options={"allow_http": True},
                retry_config={"max_retries": 0},
            ).put("probe", bytes(2048))
        except (httpx.HTTPError, obstore.exceptions.BaseError):
            return False
        return True

    def create_bucket(self):
        """Create an empty bucket and return the environment variables that point fedmill at it."""
        name = f"test-{secrets.token_hex(6)}"
        self._make(name)
        return self.env | {
            "FEDMILL_STORAGE_URL": f"s3://{name}/blobs",
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
        }

    def _make(self, bucket):
        reply = httpx.post(f"http://127.0.0.1:{self.ports['filer']}/buckets/{bucket}/", trust_env=False)
        if reply.status_code != 409:
            reply.raise_for_status()
