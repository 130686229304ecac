"""Shows Plait's version and build, what it runs on here, and where its C library is."""

import os
import platform
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _core, libinfo
from ..base import MXNetError
from ..context import gpu, gpu_memory_info, num_gpus
from .options import Parser
from .report import bytes_text, print_json, table

_EXAMPLES = """
    plait info
    plait info --json
"""


def main(arguments: Sequence[str]) -> None:
    parser = Parser("info", __doc__, _EXAMPLES)
    parser.add_json_option()
    options = parser.parse(arguments)

    compiler, is_optimized = _core.describe_build()
    report = {
        "version": _core.__version__,
        "package": os.path.dirname(_core.__file__),
        "compiler": compiler,
        "optimized": is_optimized,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "simd": _core.simd_target(),
        "threads": _core.thread_budget(),
        "gpus": [_describe_gpu(number) for number in range(num_gpus())],
        "why_no_gpu": _why_no_gpu(),
        "library": libinfo.find_lib_path()[0],
        "include": libinfo.find_include_path(),
    }
    if options.json:
        print_json(report)
    else:
        print(f"Plait {report['version']}\n{table(_rows(report), '<<')}")


def _describe_gpu(number: int) -> dict[str, int]:
    free, whole = gpu_memory_info(number)
    return {"id": number, "free_bytes": free, "total_bytes": whole}


def _why_no_gpu() -> str | None:
    try:
        _core.require_device(gpu()._device)
    except MXNetError as error:
        return str(error)
    return None


def _rows(report: dict[str, Any]) -> list[tuple[str, str]]:
    gpus = [
        (f"GPU {x['id']}", f"{bytes_text(x['free_bytes'])} free of {bytes_text(x['total_bytes'])}")
        for x in report["gpus"]
    ]
    return [
        ("Package", report["package"]),
        ("Build", f"{report['compiler']}, {'' if report['optimized'] else 'not '}optimised"),
        ("Python", f"{report['python']}, with NumPy {report['numpy']}"),
        ("SIMD target", report["simd"]),
        ("Threads", str(report["threads"])),
        *(gpus or [("GPUs", f"none ({report['why_no_gpu']})")]),
        ("C library", report["library"]),
        ("C headers", report["include"]),
    ]
