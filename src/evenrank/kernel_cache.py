"""Where compiled kernels are kept between runs: a folder for each.

Numba's own choice passes over any folder that it cannot write to, such as one that was filled
while an image was built.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numba


class Locator(NamedTuple):
    """One kernel's place in the cache, as `NUMBA_CACHE_LOCATOR_CLASSES` wants it described."""

    folder: Path
    spare: Path | None = None
    """For a folder that is read-only, one that is not."""

    @classmethod
    def from_function(cls, function: Callable[..., Any], _: str) -> "Locator | None":
        """Numba asks this when a function is decorated."""
        return getattr(function, "cache_locator", None)

    def get_cache_path(self) -> str:
        return str(self.folder)

    def ensure_cache_path(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)

    def get_source_stamp(self) -> int:
        """The folder's name tells one source from another, whatever the files' dates."""
        return 0

    def get_disambiguator(self) -> str:
        return "0"

    def empty(self) -> None:
        """Remove the kernel's files, where that is allowed."""
        for name in _names_in(self.folder):
            with suppress(OSError):
                (self.folder / name).unlink()

    def prefer_spare(self) -> None:
        """Send later runs to the spare folder, where what they compile can be kept."""
        if self.spare is not None:
            with suppress(OSError):
                (self.spare / "preferred").touch()


def locate(name: str, checksum: int) -> Locator | None:
    """A kernel's first writable folder or, while that is empty, a filled one that comes sooner."""
    filled = None
    for root in _roots():
        folder = root / f"kernels-{checksum:08x}-numba-{numba.__version__}" / name
        if _is_writable(folder):
            if filled is None or _names_in(folder):
                return Locator(folder)
            return Locator(filled, spare=folder)
        if filled is None and _names_in(folder):
            filled = folder
    return None if filled is None else Locator(filled)


def _roots() -> Iterator[Path]:
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR, "evenrank").absolute()
    yield Path(__file__).with_name("__pycache__")
    from platformdirs import user_cache_path

    # A user with no home gets a path that still starts with "~".
    if (own := user_cache_path("evenrank")).is_absolute():
        yield own


def _is_writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK)


def _names_in(folder: Path) -> list[str]:
    try:
        return [file.name for file in folder.iterdir()]
    except OSError:
        return []
