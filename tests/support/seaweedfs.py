"""A throwaway S3 server."""

import secrets
from pathlib import Path

import httpx

from tests.support.processes import Process, free_port
from tests.support.programs import locate

PARTS = ("master", "volume", "filer", "s3")


class Ports:
    """A port for each part of ``weed server``, in place of its defaults."""

    def __init__(self):
        self.http = {part: free_port() for part in PARTS}
        self.grpc = {part: free_port() for part in PARTS}

    def flags(self):
        """Flags that use these ports, and put what sockets they can in the working directory."""
        flags = ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-volume.minFreeSpace=100MiB"]
        for part in PARTS:
            flags += [f"-{part}.port={self.http[part]}", f"-{part}.port.grpc={self.grpc[part]}"]
        return flags

    def release(self):
        """Remove the sockets whose place no flag sets."""
        for part, port in self.grpc.items():
            Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)


class SeaweedFS(Process):
    """A server on loopback that checks signatures, with its data and log in ``directory``.

    Writes may wait until it has been up for 15 s, which its master takes to warm up. So share one server.
    """

    def __init__(self, directory):
        self.ports = Ports()
        self._keys = {"AWS_ACCESS_KEY_ID": "fedmill", "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16)}
        argv = [locate("weed"), "server", f"-dir={Path(directory).resolve()}", *self.ports.flags()]
        argv += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.peers=none", "-master.telemetry=false"]
        argv += ["-s3", "-s3.port.iceberg=0", "-volume.max=2000", "-master.volumeSizeLimitMB=1000"]
        super().__init__(argv, self._keys, log=Path(directory, "seaweedfs.log"), cwd=directory)

    def stop(self, timeout=2):
        return super().stop(timeout)  # It would linger for half a minute.

    def kill(self):
        super().kill()
        self.ports.release()

    def ready(self):
        try:
            self._ask("GET", "s3", "/healthz")
            return self._ask("GET", "master", "/dir/status").json()["Topology"]["Max"] > 0
        except httpx.HTTPError:
            return False

    def create_bucket(self, name=None):
        """Create an empty bucket and return the environment variables that point fedmill at it."""
        name = name or f"test-{secrets.token_hex(6)}"
        self._ask("POST", "filer", f"/buckets/{name}/")
        return self._keys | {
            "FEDMILL_STORAGE_URL": f"s3://{name}/blobs",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports.http['s3']}",
            "AWS_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
        }

    def _ask(self, method, part, path):
        url = f"http://127.0.0.1:{self.ports.http[part]}{path}"
        return httpx.request(method, url, timeout=30, trust_env=False).raise_for_status()
