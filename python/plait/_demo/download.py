"""Fetches Fashion-MNIST into the user's cache."""

import gzip
import hashlib
import http.client
import io
import os
import urllib.request
import zlib
from pathlib import Path

from .._files import write_atomically
from . import DemoError

URL = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com"

# These are digests of the unpacked files, as mirrors and distributions compress them anew.
SHA256 = {
    "train-images-idx3-ubyte": "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
    "train-labels-idx1-ubyte": "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
    "t10k-images-idx3-ubyte": "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
    "t10k-labels-idx1-ubyte": "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
}

_MAX_BYTES = 64 << 20  # More than any of the files takes, packed or not.
_TIMEOUT_SECONDS = 30


def fill_cache() -> Path:
    """Downloads the files that the cache lacks or holds damaged, and returns its folder."""
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(cache, "plait", "fashion-mnist")
    folder.mkdir(parents=True, exist_ok=True)
    for name, digest in SHA256.items():
        path = folder / f"{name}.gz"
        if not (path.exists() and _unpacks_to(path.read_bytes(), digest)):
            write_atomically(path, _download(f"{URL}/{path.name}", digest))
    return folder


def _download(url: str, digest: str) -> bytes:
    print(f"Downloading {url}", flush=True)
    way_out = "Get the four Fashion-MNIST files some other way, and pass --data DIR."
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            packed: bytes = response.read(_MAX_BYTES)
    except (OSError, http.client.HTTPException) as error:
        raise DemoError(f"cannot download {url}: {error}. {way_out}") from None
    if not _unpacks_to(packed, digest):
        raise DemoError(f"{url} does not have the expected SHA-256. {way_out}")
    return packed


def _unpacks_to(packed: bytes, digest: str) -> bool:
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(_MAX_BYTES)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return False
    return hashlib.sha256(content).hexdigest() == digest
