"""The server's settings, read from ``FEDMILL_*`` environment variables."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from fedmill.storage.store import Store
from fedmill_client.errors import Invalid


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FEDMILL_", env_ignore_empty=True, allow_inf_nan=False)

    data_dir: Path = Path("fedmill-data")
    database_url: SecretStr | None = None
    broker_url: SecretStr | None = None
    storage_url: str | None = None
    admin_token: SecretStr | None = Field(None, min_length=16)
    metrics_dir: Path | None = None
    log_format: Literal["auto", "json", "text"] = "auto"
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    lease_seconds: float = Field(15, gt=0)
    sweep_after_seconds: float = Field(6 * 3600, gt=0)
    shard_bytes: int = Field(1 << 30, gt=0)

    max_model_bytes: int = Field(256 << 30, gt=0)
    requests_per_second: float = Field(500, gt=0)
    stall_seconds: float = Field(60, gt=0)
    max_requests_per_token: int = Field(128, gt=0)
    max_transfers: int = Field(256, gt=0)
    max_backlog: int = Field(4096, gt=0)

    def open_store(self) -> Store:
        directory = self.data_dir.resolve()
        try:
            if self.database_url is None or self.storage_url is None:
                directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            return Store(
                self.database_url.get_secret_value()
                if self.database_url
                else f"sqlite:///{directory / 'fedmill.db'}",
                self.storage_url or (directory / "blobs").as_uri(),
                directory / "scratch",
                self.sweep_after_seconds,
            )
        except OSError as error:
            raise Invalid(f"cannot keep data in {error.filename}: {error.strerror}") from error


def load_settings(**overrides: Any) -> Settings:
    """The environment's settings, under those of the overrides that are not None."""
    try:
        return Settings(**{name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        problems = (f"FEDMILL_{str(item['loc'][0]).upper()}: {item['msg']}" for item in error.errors())
        raise Invalid("; ".join(problems)) from None
