"""The server's settings, read from MODELYARD_* environment variables."""

from pathlib import Path

from pydantic import ByteSize, Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="MODELYARD_", env_ignore_empty=True, str_strip_whitespace=True
    )

    data_dir: Path = Path("modelyard-data")
    database_url: SecretStr | None = None
    storage_url: str | None = None
    admin_token: SecretStr | None = None
    max_upload_size: ByteSize = Field(ByteSize(200 << 30), gt=0)
    max_files: int = Field(10_000, gt=0)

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
