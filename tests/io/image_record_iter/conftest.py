import pytest

import plait as mx


@pytest.fixture
def pack(tmp_path):
    """Writes files to a `.rec` and its `.idx`. Record i has the label i and the id 100 + i."""

    def write(files, labels=None, name="images"):
        path = tmp_path / f"{name}.rec"
        writer = mx.recordio.MXIndexedRecordIO(str(path.with_suffix(".idx")), str(path), "w")
        for i, file in enumerate(files):
            header = mx.recordio.IRHeader(0, i if labels is None else labels[i], 100 + i, 0)
            writer.write_idx(100 + i, mx.recordio.pack(header, file))
        writer.close()
        return path

    return write
