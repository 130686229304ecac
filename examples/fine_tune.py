"""Teaches a trained image network new classes: it gets a new head, and its first layers stay.

    plait im2rec flowers photos/ --resize 256 --train-ratio 0.9
    python examples/fine_tune.py resnet-50 0 flowers_train.rec flowers_val.rec --tune 10

That reads resnet-50-symbol.json and resnet-50-0000.params. Labels count the classes from 0. Give
--size, --mean and --std as the network was trained with them.
"""

import argparse
import itertools
import json
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np

import plait as mx

Params = dict[str, mx.nd.NDArray]


def count_classes(path: Path) -> int:
    """One more than the highest label."""
    highest, number = -1, 0
    with mx.recordio.MXRecordIO(str(path), "r") as records:
        while (record := records.read()) is not None:
            label = np.ravel(mx.recordio.unpack(record)[0].label)
            if len(label) != 1 or label[0] < 0 or not float(label[0]).is_integer():
                raise ValueError(f"{path}, record {number}: {label} is not one class, from 0 up")
            highest, number = max(highest, int(label[0])), number + 1
    if not number:
        raise ValueError(f"{path} has no images")
    return highest + 1


def features_of(net: mx.sym.Symbol, layer: str | None) -> mx.sym.Symbol:
    """The output of `layer`, or else what the last fully connected layer reads."""
    nodes = json.loads(net.tojson())["nodes"]
    if layer is None:
        heads = [node for node in nodes if node["op"] == "FullyConnected"]
        if not heads:
            raise ValueError("the network has no fully connected layer: name one with --features")
        layer = nodes[heads[-1]["inputs"][0][0]]["name"]
    for output in net.get_internals():
        if output.name == layer:
            return output
    last = [node["name"] for node in nodes if node["op"] != "null"][-10:]
    raise ValueError(f"the network has no layer {layer!r}; its last are {', '.join(last)}")


def freeze(body: mx.sym.Symbol, weights: Params, tuned: int) -> tuple[mx.sym.Symbol, list[str]]:
    """The graph, and the names of the weights of all but its last `tuned` layers that have any."""
    graph = json.loads(body.tojson())
    layers = []
    for node in graph["nodes"]:
        inputs = [graph["nodes"][i]["name"] for i, *_ in node["inputs"]]
        if own := [name for name in inputs if name in weights]:
            layers.append((node, own))
    fixed = []
    for node, own in layers[: max(len(layers) - tuned, 0)]:
        fixed += own
        if node["op"] == "BatchNorm":  # Or its statistics would go on moving.
            node.setdefault("attrs", {})["use_global_stats"] = "True"
    return mx.sym.load_json(json.dumps(graph)), fixed


def unused_name(body: mx.sym.Symbol) -> str:
    taken = {output.name for output in body.get_internals()}
    return next(name for n in itertools.count(1) if (name := f"head{n}") not in taken)


def images(path: Path, data_name: str, args: argparse.Namespace, train: bool) -> mx.io.DataIter:
    colours = {
        f"{kind}_{colour}": value
        for kind, values in (("mean", args.mean), ("std", args.std))
        for colour, value in zip("rgb", values, strict=True)
    }
    return mx.io.ImageRecordIter(
        path_imgrec=str(path),
        data_name=data_name,
        data_shape=(args.channels, args.size, args.size),
        batch_size=args.batch,
        resize=args.size,
        shuffle=train,
        rand_crop=train,
        rand_mirror=train and args.mirror,
        seed=args.seed,
        **colours,
    )


def accuracy(module: mx.mod.Module, batches: mx.io.DataIter) -> float:
    """Unlike `score`, this leaves out the filler of the last batch."""
    hits = [
        chances.asnumpy().argmax(axis=1) == batch.label[0].asnumpy()[: len(chances)]
        for (chances,), _, batch in module.iter_predict(batches)
        if batch.label
    ]
    return float(np.concatenate(hits).mean())


def fine_tune(args: argparse.Namespace) -> None:
    classes = count_classes(args.train)
    if count_classes(args.test) > classes:
        raise ValueError(f"{args.test} has a class beyond the {classes} of {args.train}")
    net, weights, states = mx.model.load_checkpoint(args.prefix, args.epoch)
    body, fixed = freeze(features_of(net, args.features), weights, args.tune)
    inputs = [name for name in body.list_inputs() if name not in weights | states]
    if len(inputs) != 1:
        raise ValueError(f"the checkpoint must give all but one input, and lacks {inputs}")
    weights = {name: weights[name] for name in body.list_arguments() if name in weights}
    states = {name: states[name] for name in body.list_auxiliary_states()}
    print(f"{classes} classes on {body.name}; {len(fixed)} of {len(weights)} weights are frozen")

    scores = mx.sym.FullyConnected(body, num_hidden=classes, name=unused_name(body))
    module = mx.mod.Module(
        mx.sym.SoftmaxOutput(scores, name="softmax"),
        data_names=inputs,
        context=[mx.gpu(number) for number in args.gpus] or mx.cpu(),
        fixed_param_names=fixed,
    )
    optimizer = mx.optimizer.Adam(args.rate, rescale_grad=1 / args.batch)
    optimizer.set_lr_mult(dict.fromkeys(weights, 0.1))
    test = images(args.test, inputs[0], args, train=False)

    def end_epoch(epoch: int, *_: object) -> None:
        print(f"epoch {epoch + 1}: accuracy {accuracy(module, test):.3f} on {args.test}")
        if args.output:
            module.save_checkpoint(args.output, epoch + 1)

    module.fit(
        images(args.train, inputs[0], args, train=True),
        arg_params=weights,
        aux_params=states,
        allow_missing=True,
        initializer=mx.init.Zero(),  # A random head's first gradients would upset the old layers.
        optimizer=optimizer,
        batch_end_callback=mx.callback.Speedometer(args.batch),
        epoch_end_callback=end_epoch,
        num_epoch=args.epochs,
    )


def at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}, got {text}")
        return int(text)

    return integer


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("prefix", help="the checkpoint to start from")
    add("epoch", type=at_least(0), help="the number of its parameter file")
    add("train", type=Path, help="the RecordIO file to learn from")
    add("test", type=Path, help="the RecordIO file to score after each epoch")
    add("--features", metavar="LAYER", help="the layer under the new head, if not the old head's")
    add("--tune", type=at_least(0), default=0, help="old layers that learn, at a tenth the rate")
    add("--output", metavar="PREFIX", help="where to save a checkpoint after each epoch")
    add("--size", type=at_least(1), default=224, help="the height and width of an input")
    add("--channels", type=int, choices=[1, 3], default=3)
    add("--mean", type=float, nargs=3, default=[0, 0, 0], metavar=("R", "G", "B"))
    add("--std", type=float, nargs=3, default=[1, 1, 1], metavar=("R", "G", "B"))
    add("--mirror", action="store_true", help="flip half of the training images")
    add("--epochs", type=at_least(1), default=5)
    add("--batch", type=at_least(1), default=32)
    add("--rate", type=float, default=0.001, help="the head's learning rate")
    add("--gpus", type=at_least(0), nargs="+", default=[], metavar="ID")
    add("--seed", type=at_least(0), default=0)
    args = parser.parse_args()

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    mx.random.seed(args.seed)
    try:
        fine_tune(args)
    except (OSError, ValueError, mx.MXNetError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()
