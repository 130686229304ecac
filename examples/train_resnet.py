"""Trains a ResNet on images in RecordIO files, which `plait im2rec` makes from folders.

    python examples/train_resnet.py train.rec test.rec --classes 10 --size 32
    mpirun -n 4 python examples/train_resnet.py train.rec test.rec --classes 100 --kvstore dist_sync

Run the same command again after an interruption, and it goes on from its last save.
"""

import argparse
import logging
from pathlib import Path
from typing import Any

import plait as mx

#: The blocks in each stage.
STAGES = {
    10: (1, 1, 1, 1),
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
}
#: Images up to this size keep it through the first layer, and are cropped less boldly.
SMALL = 64
IMAGENET_COLOURS = {
    "mean_r": 123.68,
    "mean_g": 116.78,
    "mean_b": 103.94,
    "std_r": 58.39,
    "std_g": 57.12,
    "std_b": 57.38,
}

Symbol = mx.sym.Symbol


def layer(x: Symbol, name: str, channels: int, side: int, stride: int = 1) -> Symbol:
    window = {"kernel": (side, side), "stride": (stride, stride), "pad": (side // 2, side // 2)}
    x = mx.sym.Convolution(x, num_filter=channels, no_bias=True, name=name, **window)
    return mx.sym.BatchNorm(x, fix_gamma=False, eps=1e-5, name=f"{name}_norm")


def block(x: Symbol, name: str, width: int, stride: int, bottleneck: bool, first: bool) -> Symbol:
    channels = 4 * width if bottleneck else width
    if bottleneck:
        y = mx.sym.relu(layer(x, f"{name}_narrow", width, 1))
        y = mx.sym.relu(layer(y, f"{name}_middle", width, 3, stride))
        y = layer(y, f"{name}_widen", channels, 1)
    else:
        y = mx.sym.relu(layer(x, f"{name}_first", width, 3, stride))
        y = layer(y, f"{name}_second", width, 3)
    if first and (bottleneck or stride > 1):
        x = layer(x, f"{name}_shortcut", channels, 1, stride)
    return mx.sym.relu(x + y)


def resnet(depth: int, width: int, size: int, classes: int) -> Symbol:
    x = mx.sym.var("data")
    if size <= SMALL:
        x = mx.sym.relu(layer(x, "stem", width, 3))
    else:
        x = mx.sym.relu(layer(x, "stem", width, 7, stride=2))
        x = mx.sym.Pooling(x, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type="max")
    for stage, blocks in enumerate(STAGES[depth]):
        for i in range(blocks):
            stride = 2 if stage > 0 and i == 0 else 1
            x = block(x, f"stage{stage + 1}_{i + 1}", width << stage, stride, depth >= 50, i == 0)
    x = mx.sym.Pooling(x, global_pool=True, pool_type="avg")
    x = mx.sym.FullyConnected(x, num_hidden=classes, name="scores")
    return mx.sym.SoftmaxOutput(x, name="softmax")


def open_images(path: Path, args: argparse.Namespace, **options: Any) -> mx.io.ImageRecordIter:
    index = path.with_suffix(".idx")
    return mx.io.ImageRecordIter(
        path_imgrec=path,
        path_imgidx=index if index.exists() else None,
        data_shape=(3, args.size, args.size),
        batch_size=args.batch,
        **IMAGENET_COLOURS,
        **options,
    )


def open_data(
    args: argparse.Namespace, store: mx.kv.KVStore
) -> tuple[mx.io.ImageRecordIter, mx.io.ImageRecordIter]:
    """This rank's part of the training images, and all of the held-out ones."""
    view: dict[str, Any]
    if args.size <= SMALL:
        side = args.size
        view = {"resize": side, "pad": side // 8, "fill_value": 0, "rand_crop": True}
    else:
        side = args.size * 8 // 7
        view = {"random_resized_crop": True, "min_random_area": 0.08}
        view |= {"min_aspect_ratio": 3 / 4, "max_aspect_ratio": 4 / 3}
    part = {"num_parts": store.num_workers, "part_index": store.rank}
    return (
        open_images(args.train, args, shuffle=True, rand_mirror=True, **view, **part),
        open_images(args.test, args, resize=side),
    )


def check_labels(images: mx.io.ImageRecordIter, classes: int) -> None:
    """The loss takes any label, so too few classes would only show as a poor score."""
    largest = max(batch.label[0].max().asscalar() for batch in images)
    if largest >= classes:
        raise ValueError(f"--classes is {classes}, but a held-out image has the label {largest:g}")


def accuracy(module: mx.mod.Module, images: mx.io.ImageRecordIter) -> float:
    """Unlike `score`, this leaves out the images that fill the last batch."""
    metric = mx.metric.Accuracy()
    for (scores,), _, batch in module.iter_predict(images):
        metric.update([batch.label[0][: len(scores)]], [scores])
    return metric.get()[1]


def train(args: argparse.Namespace) -> None:
    store = mx.kv.create(args.kvstore)
    leads = store.rank == 0
    logging.basicConfig(format="%(message)s", level=logging.INFO if leads else logging.WARNING)
    images, held_out = open_data(args, store)
    if leads:
        check_labels(held_out, args.classes)

    steps = args.epochs * len(images)
    rate = args.rate * args.batch * store.num_workers / 256
    schedule = mx.lr_scheduler.CosineScheduler(steps, rate, warmup_steps=steps // 20)
    contexts = [mx.gpu(i) for i in args.gpus] or mx.cpu()
    module = mx.mod.Module(
        resnet(args.depth, args.width, args.size, args.classes), context=contexts
    )
    mx.random.seed(0)
    module.fit(
        images,
        held_out if leads else None,
        num_epoch=args.epochs,
        kvstore=store,
        initializer=mx.init.Xavier("gaussian", "in", 2),
        optimizer="sgd",
        optimizer_params={
            "learning_rate": rate,
            "lr_scheduler": schedule,
            "momentum": 0.9,
            "wd": 1e-4,
        },
        batch_end_callback=mx.callback.Speedometer(args.batch * store.num_workers, 50),
        checkpoint=args.folder / "resume",
    )
    if leads:
        module.save_checkpoint(str(args.folder / "resnet"), args.epochs)
        print(f"Held-out accuracy: {accuracy(module, held_out):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train", type=Path, help="a .rec file of images in a shuffled order")
    parser.add_argument("test", type=Path, help="a .rec file of held-out images")
    parser.add_argument("--classes", type=int, required=True)
    parser.add_argument("--size", type=int, default=224, help="the side of the network's input")
    parser.add_argument("--depth", type=int, default=18, choices=STAGES)
    parser.add_argument("--width", type=int, default=64, help="the channels of the first stage")
    parser.add_argument("--epochs", type=int, default=90)
    parser.add_argument("--batch", type=int, default=64, help="the images in each rank's batch")
    parser.add_argument("--rate", type=float, default=0.1, help="the peak, for 256 images a step")
    parser.add_argument("--kvstore", default="local", help="dist_sync, under mpirun")
    parser.add_argument("--gpus", type=int, nargs="+", default=[], metavar="ID")
    parser.add_argument(
        "--folder", type=Path, default=Path("resnet"), help="for saves and the model"
    )
    args = parser.parse_args()
    for path in (args.train, args.test):
        if not path.exists():
            parser.error(f"there is no file {path}")
    train(args)


if __name__ == "__main__":
    main()
