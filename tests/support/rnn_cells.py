"""Cells and stacks of `mx.rnn`, where `mx` is Plait or MXNet."""


def make_cells(mx):
    """By name: a function that makes the cell, and the shape of one step of its input."""
    rnn, row, image = mx.rnn, (2, 3), (2, 2, 5, 5)

    def stack(*cells):
        whole = rnn.SequentialRNNCell()
        for cell in cells:
            whole.add(cell)
        return whole

    def both_ways(cell):
        return rnn.BidirectionalCell(cell(3, prefix="l_"), cell(3, prefix="r_"))

    def fused(mode):
        return rnn.FusedRNNCell(4, 2, mode, bidirectional=True, dropout=0.5, get_next_state=True)

    strided = {"i2h_stride": (2, 2), "h2h_kernel": (3, 1), "h2h_dilate": (2, 1)}
    return {
        "plain": (lambda: rnn.RNNCell(4, "relu"), row),
        "lstm": (lambda: rnn.LSTMCell(4, forget_bias=2.0), row),
        "gru": (lambda: rnn.GRUCell(4), row),
        "stack": (lambda: stack(rnn.GRUCell(5), rnn.DropoutCell(0.5), rnn.LSTMCell(4)), row),
        "both ways": (lambda: both_ways(rnn.LSTMCell), row),
        "fused both ways": (lambda: both_ways(rnn.FusedRNNCell), row),
        "residual": (lambda: rnn.ResidualCell(rnn.GRUCell(3)), row),
        "fused residual": (lambda: rnn.ResidualCell(rnn.FusedRNNCell(3)), row),
        "zoneout": (lambda: rnn.ZoneoutCell(rnn.LSTMCell(4), 0.3, 0.4), row),
        "fused lstm": (lambda: fused("lstm"), row),
        "fused gru": (lambda: fused("gru"), row),
        "fused plain": (lambda: fused("rnn_tanh"), row),
        "unfused": (lambda: fused("gru").unfuse(), row),
        "convolutional": (lambda: rnn.ConvRNNCell(image, 3), image),
        "convolutional lstm": (lambda: rnn.ConvLSTMCell(image, 3, **strided), image),
        "convolutional gru": (lambda: rnn.ConvGRUCell(image, 3), image),
    }


def flattened(items):
    return [x for item in items for x in flattened(item)] if isinstance(items, list) else [items]


def unrolled_cells(mx, length):
    """Yields a label, a cell, the group of its outputs and states, and the shape of `data`."""
    for name, (make, (batch, *rest)) in make_cells(mx).items():
        for layout, merge in ("NTC", None), ("TNC", True), ("NTC", False):
            with mx.name.NameManager():
                cell = make()
                results = cell.unroll(length, mx.sym.var("data"), None, layout, merge)
            shape = (batch, length, *rest) if layout == "NTC" else (length, batch, *rest)
            yield f"{name} {layout} {merge}", cell, mx.sym.Group(flattened(list(results))), shape
