"""Runs a model on JPEG, PNG or .npy files, and prints the top classes or saves the outputs.

The files come after the model, as NAME=FILE if it has several inputs. An image is turned upright,
made grey or colour as the model needs, and resized to --shape. Its pixels, from 0 to 255, become
(pixel * scale - mean) / std. An array is used as it is. A model's labels need no file.
"""

import argparse
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import ndarray as nd
from .._files import write_atomically
from .._network import Shape, printable
from ..context import Context
from . import classes, samples
from .images import Preparation
from .locate import is_model_file, locate
from .model import Model
from .options import Parser, at_least, chosen_context
from .report import CommandError, listing, note, print_json, shape_text, table

Arrays = dict[str, NDArray[Any]]

_EXAMPLES = """
    plait predict resnet-50 cat.jpg dog.png --shape 1,3,224,224 --labels synset.txt
    plait predict net cat.jpg --shape 1,3,224,224 --crop --scale 1/255 \\
        --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225
    plait predict net-symbol.json net-0010.params user=u.npy item=i.npy --output scores.npy
"""


def main(arguments: Sequence[str]) -> None:
    parser = _parser()
    options = parser.parse(arguments)
    names = options.model
    split = 2 if len(names) > 1 and is_model_file(names[1]) else 1
    if len(names) == split:
        parser.error("name an image or a .npy file after the model")
    if 0 in options.std:
        parser.error("--std cannot be 0")

    context = chosen_context(options)
    model = _load_whole(names[:split], options.epoch)
    chosen = _choose_outputs(model, options.select, options.output)
    labels = classes.read_labels(options.labels) if options.labels else []
    shapes = model.name_shapes(options.shape)
    preparation = Preparation(options.crop, options.bgr, options.scale, options.mean, options.std)
    reader = samples.Reader(model, shapes, preparation)
    passes = samples.gather(model, names[split:])
    if unfed := [name for name in model.labels_in_use() if name not in passes[0]]:
        note(
            f"the outputs depend on {listing(unfed)}, which is zero; add {unfed[0]}=FILE to set it"
        )
    results = (
        {name: outputs[index] for name, index in chosen.items()}
        for outputs in _run(model, shapes, context, map(reader.read, passes))
    )

    if options.output:
        _save(options.output, list(results))
        return
    reports = (
        _describe(sample, outputs, options.top, labels)
        for sample, outputs in zip(passes, results, strict=True)
    )
    if options.json:
        print_json(list(reports))
    else:
        for report in reports:
            print(_text(report))


def _parser() -> Parser:
    parser = Parser("predict", __doc__, _EXAMPLES)
    parser.usage = "%(prog)s MODEL [NAME=]FILE [[NAME=]FILE ...] [OPTION ...]"
    parser.add_model_options()

    add = parser.add_argument_group("images").add_argument
    add("--crop", action="store_true", help="keep proportions by cutting off the edges")
    add("--bgr", action="store_true", help="put blue first, as OpenCV does (default: RGB)")
    add("--scale", type=_number, default=1, metavar="X", help="such as 1/255 (default: 1)")
    for flag, default in (("--mean", 0), ("--std", 1)):
        explanation = f"one number, or three in the model's order of channels (default: {default})"
        add(flag, type=_channel_numbers, default=(default,), metavar="X[,X,X]", help=explanation)

    add = parser.add_argument_group("results").add_argument
    add("--top", type=at_least(1), default=5, metavar="N", help="classes to print (default: 5)")
    add("--labels", metavar="FILE", help="the classes' names, one on each line")
    add("--select", metavar="OUTPUT", help="only this output, by name or by number from 0")
    add(
        "-o",
        "--output",
        metavar="FILE",
        help="print nothing, and save one output as .npy or all as .npz; "
        "the results of several files are joined on the first axis",
    )
    parser.add_json_option()
    return parser


def _number(text: str) -> float:
    try:
        return float(Fraction(text))
    except (ValueError, ArithmeticError):
        raise argparse.ArgumentTypeError(f"needs a number or a fraction, got {text!r}") from None


def _channel_numbers(text: str) -> tuple[float, ...]:
    numbers = tuple(map(_number, text.split(",")))
    if len(numbers) not in (1, 3):
        raise argparse.ArgumentTypeError(f"needs one number or three, got {text!r}")
    return numbers


def _load_whole(names: Sequence[str], epoch: int | None) -> Model:
    model = Model.load(locate(names, epoch))
    if model.missing and model.files.weights is None:
        raise CommandError(f"there is no .params beside {model.files.graph}; name both files")
    if model.missing:
        raise CommandError(f"{model.files.weights} lacks the weights {listing(model.missing)}")
    return model


def _choose_outputs(model: Model, wanted: str | None, path: str | None) -> dict[str, int]:
    """The places of the outputs to report, by name."""
    names = model.symbol.list_outputs()
    chosen = {
        name if names.count(name) == 1 else f"{name}_{index}": index
        for index, name in enumerate(names)
        if wanted in (None, name, name.removesuffix("_output"), str(index))
    }
    if not chosen:
        raise CommandError(f"the model has no output {wanted!r}; it has {listing(names)}")
    if path and len(chosen) > 1 and not path.endswith(".npz"):
        raise CommandError(
            f"the model has the outputs {listing(chosen)}; choose one with --select, "
            f"or save them all with --output {os.path.splitext(path)[0]}.npz"
        )
    return chosen


def _run(
    model: Model, shapes: dict[str, Shape], context: Context, passes: Iterable[Arrays]
) -> Iterator[list[NDArray[Any]]]:
    """The outputs of each pass. It binds again only when a shape changes."""
    bound = None
    for inputs in passes:
        needed = shapes | {name: array.shape for name, array in inputs.items()}
        if needed != bound:
            network, bound = model.analyse(needed), needed
            executor = model.bind(
                network, context, lambda x: nd.zeros(x.shape or (), dtype=x.dtype)
            )
        for name, array in inputs.items():
            executor.arg_dict[name][:] = array
        yield [
            (output.astype("float32") if output._dtype == "bfloat16" else output).asnumpy()
            for output in executor.forward()
        ]


def _save(path: str, results: list[Arrays]) -> None:
    joined = {}
    for name in results[0]:
        parts = [np.atleast_1d(result[name]) for result in results]
        if len({part.shape[1:] for part in parts}) > 1:
            raise CommandError(f"the files give {name} different shapes; add --shape, or run each")
        joined[name] = np.concatenate(parts)
    file = io.BytesIO()
    if path.endswith(".npz"):
        np.savez(file, **joined)  # type: ignore[arg-type]
    else:
        np.save(file, *joined.values())  # type: ignore[arg-type]
    write_atomically(path, file.getvalue())


def _describe(
    sample: samples.Sample, outputs: Arrays, top: int, labels: list[str]
) -> dict[str, Any]:
    if labels and len(labels) not in [classes.count_classes(x.shape) for x in outputs.values()]:
        shapes = [f"{name} ({shape_text(output.shape)})" for name, output in outputs.items()]
        raise CommandError(
            f"--labels has {len(labels)} lines, which fits none of {listing(shapes)}"
        )
    return {
        "inputs": sample,
        "outputs": [
            {"name": name, "shape": output.shape, "top": classes.top_classes(output, top, labels)}
            for name, output in outputs.items()
        ],
    }


def _text(report: dict[str, Any]) -> str:
    source = " ".join(report["inputs"].values())
    lines = []
    for output in report["outputs"]:
        title = printable(source + (f", {output['name']}" if len(report["outputs"]) > 1 else ""))
        if output["top"] is None:
            shape = shape_text(output["shape"])
            lines.append(f"{title}: an array of shape {shape}, which --output saves")
        for number, row in enumerate(output["top"] or []):
            lines.append(title + (f", row {number}" if len(output["top"]) > 1 else ""))
            cells = [(_score_text(x["score"]), str(x["class"]), x["label"] or "") for x in row]
            lines.append(table(cells, ">><"))
    return "\n".join(lines)


def _score_text(score: float | None) -> str:
    return "not finite" if score is None else f"{score:.4f}"
