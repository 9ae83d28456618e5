"""Parquet objects in MinIO, which stands in for S3."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import SplitResult

from process import Command, output, with_variables
from stores import Parquet, Rows, Store
from tables import Table


@dataclass(frozen=True)
class Bucket(Store):
    client: str
    url: SplitResult
    name: str
    downloads: Path

    def _mc(self, *arguments: str) -> Command:
        variables = {
            "MC_UPDATE": "off",
            "MC_CONFIG_DIR": str(self.downloads / "mc"),
            "MC_HOST_store": self.url.geturl(),
        }
        return with_variables(variables, [self.client, "--quiet", *arguments])

    def _key(self, table: Table) -> str:
        return f"{self.name}/{table.name}.parquet"

    def variables(self) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL": f"http://{self.url.hostname}:{self.url.port}",
            "AWS_ACCESS_KEY_ID": str(self.url.username),
            "AWS_SECRET_ACCESS_KEY": str(self.url.password),
        }

    def endpoint(self, table: Table) -> str:
        return f"s3://{self._key(table)}"

    def create(self, table: Table) -> None:
        output(self._mc("mb", "--ignore-existing", f"store/{self.name}"))

    def drop(self, table: Table) -> None:
        self.create(table)
        output(self._mc("rm", "--recursive", "--force", f"store/{self._key(table)}"))

    def upload(self, table: Table, path: Path) -> Command:
        return self._mc("cp", str(path), f"store/{self._key(table)}")

    def dump(self, table: Table) -> Command:
        return self._mc("cat", f"store/{self._key(table)}")

    def _fetched(self, table: Table) -> Parquet:
        copy = Parquet(self.downloads)
        output(self._mc("cp", f"store/{self._key(table)}", str(copy.path(table))))
        return copy

    def rows(self, table: Table) -> Rows:
        return self._fetched(table).rows(table)

    def keys(self, table: Table) -> str:
        return ""

    def fingerprint(self, table: Table) -> str:
        return self._fetched(table).fingerprint(table)
