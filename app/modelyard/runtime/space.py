"""Keeps a reserve of disk free, so that a full disk stops pushes but not the catalog."""

import shutil
from collections import Counter
from pathlib import Path

from modelyard.disk import disk_errors
from modelyard.errors import StorageFull
from modelyard.settings import Settings


class Space:
    """Asked before each write. Writers may pass the limit together, but only by one write each."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._scratch = settings.spool_dir
        scheme, found, rest = settings.storage.partition("://")
        in_folder = not found or scheme.lower() == "file"
        self._store = Path(rest if found else scheme).expanduser() if in_folder else None

    def require(self, *, scratch: int = 0, store: int = 0) -> None:
        """Raise unless so many bytes fit in temporary files, and so many in the store."""
        needed: Counter[int] = Counter()
        for part, folder, size in (
            ("the data folder", self._scratch, scratch),
            ("the store", self._store, store),
        ):
            if folder and size:
                with disk_errors(part):
                    device, free = folder.stat().st_dev, shutil.disk_usage(folder).free
                needed[device] += size
                if needed[device] > (room := max(free - self._settings.disk_reserve, 0)):
                    raise StorageFull(
                        f"the disk of {part} is too full: this needs {needed[device]:,} bytes, "
                        f"and {room:,} are free above the reserve"
                    )
