"""The blobs' folder goes away under a running server, as when its volume is unmounted."""

from contextlib import closing

import pytest

from fedmill.settings import Settings
from fedmill.storage.outages import BlobsUnavailable, Dependency


@pytest.mark.parametrize("in_its_place", ["nothing", "an empty folder", "a file"])
def test_a_lost_folder_is_an_outage_until_it_is_back(tmp_path, in_its_place):
    with closing(Settings(data_dir=tmp_path).open_store()) as store:
        store.migrate()
        with store.scratch_file() as file:
            file.write_bytes(b"kept")
            blob = store.keep(file)
        store.watch()
        (folder := tmp_path / "blobs").rename(tmp_path / "away")
        make, remove = {
            "nothing": (str, str),
            "an empty folder": (folder.mkdir, folder.rmdir),
            "a file": (folder.touch, folder.unlink),
        }[in_its_place]
        make()

        for _ in range(2):
            store.watch()
            assert store.outages.get(Dependency.BLOBS)
        with pytest.raises(BlobsUnavailable, match="folder is gone"):
            next(store.stream(blob.key, 0, blob.size))
        with pytest.raises(BlobsUnavailable, match="folder is gone"), store.scratch_file() as file:
            file.write_bytes(b"new")

        remove()
        (tmp_path / "away").rename(folder)
        store.watch()
        assert not store.outages.get(Dependency.BLOBS)
        assert next(store.stream(blob.key, 0, blob.size)) == b"kept"
