"""The server's settings, read from MODELYARD_* environment variables."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

from pydantic import ByteSize, Field, IPvAnyNetwork, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="MODELYARD_", env_ignore_empty=True, str_strip_whitespace=True
    )

    data_dir: Path = Path("modelyard-data")
    database_url: SecretStr | None = None
    database_pool_size: int = Field(16, ge=2)
    storage_url: str | None = None
    admin_token: SecretStr | None = None
    max_upload_size: ByteSize = Field(ByteSize(200 << 30), gt=0)
    max_files: int = Field(10_000, gt=0)
    memory_budget: ByteSize = Field(ByteSize(1 << 30), ge=64 << 20)
    disk_reserve: ByteSize = Field(ByteSize(512 << 20), ge=0)
    max_failed_logins: int = Field(60, gt=0)
    client_timeout: float = Field(60, gt=0)
    backend_timeout: float = Field(10, gt=0)
    trash_days: float = Field(30, ge=0, le=36_500)
    upload_hours: float = Field(24, gt=0, le=8760)
    gc_minutes: float = Field(60, ge=0, le=10**6)
    packing: bool = True
    pack_after_seconds: float = Field(60, ge=0, le=10**8)
    scrub_rate: ByteSize = Field(ByteSize(4 << 20), ge=0)
    scrub_days: float = Field(7, ge=0, le=36_500)
    webhook_networks: Annotated[list[IPvAnyNetwork], NoDecode] = []
    root_path: str = ""
    sign_in_hours: float = Field(12, gt=0, le=8760)
    oidc_issuer: str | None = None
    oidc_client_id: str = "modelyard"
    oidc_client_secret: SecretStr | None = None
    oidc_scopes: str | None = None
    oidc_groups_claim: str = "groups"
    oidc_admin_group: str | None = None
    oidc_group_days: float = Field(7, gt=0, le=36_500)

    @field_validator("webhook_networks", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("root_path")
    @classmethod
    def _as_prefix(cls, value: str) -> str:
        return f"/{value.strip('/')}".rstrip("/")

    @property
    def trash_time(self) -> timedelta:
        return timedelta(days=self.trash_days)

    @property
    def upload_time(self) -> timedelta:
        return timedelta(hours=self.upload_hours)

    @property
    def database(self) -> str:
        if self.database_url:
            return self.database_url.get_secret_value()
        return f"sqlite:///{self.data_dir / 'catalog.db'}"

    @property
    def storage(self) -> str:
        return self.storage_url or str(self.data_dir / "store")

    @property
    def token_file(self) -> Path:
        return self.data_dir / "admin-token"

    @property
    def spool_dir(self) -> Path:
        return self.data_dir / "spool"
