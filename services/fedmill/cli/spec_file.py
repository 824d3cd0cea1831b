from fedmill_client.spec_file import read_spec

__all__ = ["read_spec"]
