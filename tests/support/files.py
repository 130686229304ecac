"""Makes MXNet's files by the format's description, with no help from Plait."""

import json
import struct

LAYOUTS = {"V1": 0xF993FAC8, "V2": 0xF993FAC9, "V3": 0xF993FACA}


def header(layout, shape):
    """A dense array's record, up to the end of its shape."""
    if layout == "V0":
        return struct.pack(f"<{1 + len(shape)}I", len(shape), *shape)
    storage = b"" if layout == "V1" else struct.pack("<i", 0)
    extents = struct.pack(f"<i{len(shape)}q", len(shape), *shape)
    return struct.pack("<I", LAYOUTS[layout]) + storage + extents


def record(layout, values, code):
    """The record of a NumPy array, as saved from gpu(1) with a dtype code."""
    return header(layout, values.shape) + struct.pack("<3i", 2, 1, code) + values.tobytes()


def array_file(*records, names=()):
    start = struct.pack("<3Q", 0x112, 0, len(records))
    spelled = [struct.pack("<Q", len(name)) + name for name in names]
    return b"".join([start, *records, struct.pack("<Q", len(names)), *spelled])


def node(op, name, *inputs, **rest):
    return {"op": op, "name": name, "inputs": [[i, 0] for i in inputs], **rest}


def graph(*nodes, heads=None, **attrs):
    """The JSON of a graph, whose head is by default its last node."""
    return json.dumps(
        {
            "nodes": nodes,
            "arg_nodes": [i for i, each in enumerate(nodes) if each.get("op") == "null"],
            "heads": heads or [[len(nodes) - 1, 0]],
            "attrs": {key: ["int", value] for key, value in attrs.items()},
        }
    )


def pooling(name, source, kernel, stride, pad=0):
    """A maximum pooling as the oldest files have it."""
    sizes = {"kernel": kernel, "stride": stride, "pad": pad}
    param = {key: f"({size},{size})" for key, size in sizes.items()}
    return node("Pooling", name, source, param=param | {"pool_type": "max"})


def sparse_record(shape, data, *indexes):
    """A row-sparse array's, from its indices; or a CSR one's, from its indptr and its indices."""

    def extents(shape):
        return struct.pack(f"<i{len(shape)}q", len(shape), *shape)

    def code(x):
        return struct.pack("<i", {"float32": 0, "float64": 1, "int32": 4, "int64": 6}[x.dtype.name])

    fields = [struct.pack("<Ii", LAYOUTS["V2"], len(indexes)), extents(data.shape), extents(shape)]
    fields += [struct.pack("<2i", 1, 0), code(data), *(code(x) + extents(x.shape) for x in indexes)]
    return b"".join([*fields, *(x.tobytes() for x in (data, *indexes))])
