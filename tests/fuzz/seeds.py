"""Writes the fuzzers' first inputs, and the words for the graphs' fuzzer, into a folder."""

import io
import itertools
import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import plait as mx
from support.files import array_file, graph, header, node, pooling, record, sparse_record
from support.records import MAGIC, part

DATA = node("null", "data")
VALUES = {"int": "2", "float": "0.5", "number": "2", "tuple": "(2, 2)", "boolean": "True"}


def array_seeds():
    for layout in ("V0", "V1", "V2", "V3"):
        for code, width in enumerate([4, 8, 2, 1, 4, 1, 8, 1, 2, 2, 4, 8, 2]):
            values = np.arange(6, dtype=f"u{width}").reshape(2, 3)
            yield array_file(record(layout, values, code), names=[b"arg:w"])
        yield array_file(header(layout, ()), record(layout, np.ones((0, 2)), 1))
    for index in (np.int32, np.int64):
        yield array_file(sparse_record((5, 3), np.ones((2, 3)), index([1, 4])))
        yield array_file(sparse_record((3, 4), np.ones(3), index([0, 2, 2, 3]), index([0, 3, 1])))


def record_seeds():
    single, listed = (mx.recordio.pack((0, label, 1, 0), b"image") for label in (1, [1, 2]))
    yield part(single) + part(listed) + part(b"")
    yield part(listed[:8], 1) + part(b"", 2) + part(listed[16:], 3)
    yield b"abcd" + MAGIC + MAGIC + b"e"
    yield from (b"0\t0\n1\t4\n", '\ufeffTitle\r\nkey;offset;\r\r"7"; 8'.encode())


def operator_seed(name):
    """One node with every attribute spelled out. With no version, it gains the inputs it lacks."""
    attrs, inputs = {}, []
    for key, summary in zip(*mx.operator.get_operator_arguments(name)[1:], strict=True):
        kind, _, default = summary.partition("default=")
        if summary.startswith("NDArray"):
            inputs = [0, 0] if summary.endswith("[]") and not inputs else [0]
        elif default:
            attrs[key] = default.strip("'")
        else:
            choices = kind.split("'")[1:]
            attrs[key] = choices[0] if choices else VALUES.get(kind.split()[0].strip(","), "2")
    return graph(DATA, node(name, "n", *inputs, attrs=attrs))


def graph_seeds():
    yield from map(operator_seed, mx.operator.get_all_registered_operators())
    branches = pooling("a", 0, 3, 2), pooling("b", 0, 3, 2, 1), node("Concat", "c", 1, 2)
    yield graph(DATA, *branches)
    yield graph(DATA, pooling("a", 0, 2, 3), node("relu", "r", 1, control_deps=[0], subgraphs=[]))
    weight = node("null", "w", attr={"__shape__": "(0, -1)", "__dtype__": "0", "lr_mult": "2"})
    dense = node("FullyConnected", "f", 0, 1, attr={"num_hidden": "2", "weight_wd_mult": "0"})
    yield graph(DATA, weight, dense)
    yield graph(weight, node("_zeros", "z", attrs={"shape": "(0,)"}), is_np_shape=1)
    yield graph(DATA, node("argmax", "m", 0, attr={"axis": "-1"}), mxnet_version=904)

    def step(x, h):
        return mx.sym.FullyConnected(x + h, num_hidden=2), h

    data, memory = mx.sym.var("data", shape=(3, 2)), mx.sequence.Memory(2)
    yield mx.sym.recurrent_group(step, (data, mx.sym.var("offsets")), None, memory).tojson()
    yield mx.sym.generate(lambda _, h: step(h, h), None, data, 0, 1).tojson()


def table_seeds():
    """The first byte picks the format, a width of 2 and float32 or int64."""
    for csv in ("a,b\r\n1,2.5\r\n\r\n-3e2,nan,", 'Title\r"1,5";2\r# 3\r1,234;0', "1\t+2\n3.0\t4\n"):
        yield from (first + csv.encode() for first in (b"\x02", b"\x12"))
        yield b"\x02" + csv.encode("utf-16")
    yield b"\x03" + "label\n+1 qid:3 1:0.5 0:2 # 4\n-1\n".encode("utf-8-sig")


def image_seeds():
    forms = [{}, {"subsampling": 0}, {"progressive": True}, {"restart_marker_blocks": 2}]
    forms = [{"format": "JPEG"} | form for form in forms] + [{"format": "PNG"}]
    sizes = [(1, 1), (37, 2), (3, 40), (33, 35)]
    for size, mode, form in itertools.product(sizes, ["L", "RGB"], forms):
        file = io.BytesIO()
        Image.radial_gradient("L").resize(size).convert(mode).save(file, **form)
        yield file.getvalue()


def main(folder):
    targets = {
        "arrays": array_seeds(),
        "graphs": map(str.encode, graph_seeds()),
        "images": image_seeds(),
        "records": record_seeds(),
        "tables": table_seeds(),
    }
    for target, seeds in targets.items():
        (folder / target).mkdir(parents=True)
        for index, seed in enumerate(seeds):
            (folder / target / str(index)).write_bytes(seed)
    words = [*mx.operator.get_all_registered_operators(), "None", "-1", str(2**31), str(2**63 - 1)]
    (folder / "graphs.dict").write_text("".join(f"{json.dumps(word)}\n" for word in words))
    (folder / "arrays.dict").write_text('"\\xff\\xff\\xff\\xff\\xff\\xff\\xff\\xff"\n')
    (folder / "images.dict").write_text('"\\xff\\xd9"\n"\\xff\\xda"\n"Exif\\x00\\x00"\n')
    (folder / "records.dict").write_text('"\\x0a\\x23\\xd7\\xce"\n')
    (folder / "tables.dict").write_text('"inf"\n"e-400"\n"qid:"\n"9223372036854775808"\n')


main(Path(sys.argv[1]))
