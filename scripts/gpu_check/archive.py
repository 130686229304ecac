"""The archive of everything that the GPU host lacks."""

import lzma
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path

from . import ROOT, CheckError

MAX_BYTES = 40 << 20

# The host has these itself, or does without. All else that scripts/setup installs is packed.
_TOOLS = {"g++", "cmake", "ninja-build", "ccache"}
# All are pure Python, so the host's version of Python does not matter.
_PYTHON_PACKAGES = ("pytest-timeout", "pytest-xdist", "execnet")

# The host's own C and C++ runtimes must be the ones in use. Plait needs nothing from the rest.
_UNWANTED_PACKAGES = re.compile(
    r"libc6|libc6?-dev|libstdc\+\+6|libgcc-s1|gcc-\d+-base|googletest|libhwloc\d+|libdmlc0.*"
)
# Every Python brings zlib, and Debian's link to it leads out of the archive.
_UNWANTED_FILES = re.compile(r"/share/(doc|man|lintian)/|/libopenblas.*\.a$|/lib(blas|lapack|z)\.")


def debian_packages() -> list[str]:
    listed = re.search(r"^packages=\((.*?)\)", (ROOT / "scripts/setup").read_text(), re.M | re.S)
    if listed is None:
        raise CheckError("scripts/setup has no list of packages, as packages=(...)")
    return [name for name in listed[1].split() if name not in _TOOLS and "$" not in name]


def pack(archive: Path) -> None:
    """Gathers this machine's Debian packages, and pytest's plugins from PyPI."""
    if not shutil.which("dpkg-query"):
        raise CheckError("--pack takes the libraries from Debian's or Ubuntu's packages")
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=archive.parent) as folder:
        plugins, unfinished = Path(folder, "python"), Path(folder, archive.name)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
        pip += ["--disable-pip-version-check"]
        if subprocess.run([*pip, "--target", plugins, *_PYTHON_PACKAGES]).returncode != 0:
            raise CheckError(f"pip could not fetch {', '.join(_PYTHON_PACKAGES)}")
        with tarfile.open(unfinished, "w:xz") as tar:
            tar.add(plugins, plugins.name)
            for path in _files_of(_with_dependencies(debian_packages())):
                tar.add(path, path.relative_to("/"))
        if (size := unfinished.stat().st_size) >= MAX_BYTES:
            raise CheckError(f"the archive takes {size:,} bytes, and must be under {MAX_BYTES:,}")
        unfinished.replace(archive)


def unpack(archive: Path, prefix: Path) -> dict[str, str]:
    """Unpacks into `prefix`, and returns an environment in which tools find what is there."""
    if not archive.is_file():
        raise CheckError(f"{archive} is missing: make it with --pack on a machine with a network")
    shutil.rmtree(prefix, ignore_errors=True)
    try:
        with tarfile.open(archive) as tar:
            tar.extractall(prefix, filter="data")
    except (tarfile.TarError, lzma.LZMAError, EOFError):
        raise CheckError(f"{archive} is damaged: make it again with --pack") from None

    descriptions = list(prefix.rglob("*.pc"))
    for path in descriptions:
        path.write_text(path.read_text().replace("=/usr", f"={prefix}/usr"))
    # A compiler looks for an architecture's own headers, such as jconfig.h, only under /usr.
    own_headers = prefix.glob("usr/include/*-linux-*")
    return os.environ | {
        "CMAKE_PREFIX_PATH": _search_path("CMAKE_PREFIX_PATH", [prefix / "usr"]),
        "CPLUS_INCLUDE_PATH": _search_path("CPLUS_INCLUDE_PATH", own_headers),
        "LD_LIBRARY_PATH": _search_path("LD_LIBRARY_PATH", _folders(prefix.rglob("*.so.*"))),
        "PKG_CONFIG": str(prefix / "usr/bin/pkgconf"),
        "PKG_CONFIG_PATH": _search_path("PKG_CONFIG_PATH", _folders(descriptions)),
        "PYTHONPATH": _search_path("PYTHONPATH", [prefix / "python"]),
        # The host's own plugins are unknown, and some take seconds to load.
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_PLUGINS": "pytest_timeout,xdist.plugin",
    }


def _search_path(variable: str, folders: Iterable[Path]) -> str:
    """The folders, and then whatever the environment variable holds."""
    return os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(variable)]))


def _folders(files: Iterable[Path]) -> list[Path]:
    return sorted({path.parent for path in files})


def _with_dependencies(packages: Iterable[str]) -> set[str]:
    found, choices = set(), [[package] for package in packages]
    while choices:
        choice = choices.pop()
        if any(name in found or _UNWANTED_PACKAGES.fullmatch(name) for name in choice):
            continue
        installed = [name for name in choice if _field(name, "db:Status-Status") == "installed"]
        if not installed:
            raise CheckError(f"the package {choice[0]} is not installed: run scripts/setup")
        found.add(installed[0])
        needs = filter(None, _field(installed[0], "Depends").split(","))
        choices += [[option.split()[0] for option in need.split("|")] for need in needs]
    return found


def _field(package: str, field: str) -> str:
    command = ["dpkg-query", "--show", f"--showformat=${{{field}}}", package]
    return subprocess.run(command, capture_output=True, text=True).stdout


def _files_of(packages: Iterable[str]) -> list[Path]:
    listing = subprocess.check_output(["dpkg-query", "--listfiles", *packages], text=True)
    paths = {Path(line) for line in listing.splitlines() if line.startswith("/usr/")}
    return sorted(
        path
        for path in paths
        if (path.is_file() or path.is_symlink()) and not _UNWANTED_FILES.search(str(path))
    )
