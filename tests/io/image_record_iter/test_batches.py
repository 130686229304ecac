"""Which records and labels `ImageRecordIter` gives, and what it refuses."""

import struct

import numpy as np
import pytest

import plait as mx
from support.child import run_child
from support.image_records import encode, noise, open_records
from support.iterators import assert_resumes_anywhere


@pytest.fixture
def numbered(pack):
    return pack([encode(noise(6, 7, seed)) for seed in range(10)])


def epoch(batches):
    """The labels without the filler."""
    labels = [b.label[0].asnumpy()[: batches.batch_size - b.pad] for b in batches]
    batches.reset()
    return np.concatenate(labels).tolist()


class TestOrder:
    def test_each_epoch_has_every_record_and_wraps_round(self, numbered):
        batches = open_records(numbered, data_name="x", label_name="y")
        assert (batches.provide_data, batches.provide_label) == (
            [("x", (4, 3, 4, 4))],
            [("y", (4,))],
        )
        for _ in range(2):
            seen = [(b.label[0].asnumpy().tolist(), b.index.tolist(), b.pad) for b in batches]
            rows = [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 0, 1]]
            assert seen == list(zip(rows, rows, [0, 0, 2], strict=True))
            assert not batches.iter_next()
            batches.reset()

    def test_a_batch_may_be_larger_than_the_data(self, numbered):
        (batch,) = open_records(numbered, 25)
        assert (batch.label[0].asnumpy().tolist(), batch.pad) == ([i % 10 for i in range(25)], 15)

    def test_shuffles_depend_on_the_seed_and_the_epoch(self, numbered):
        batches = open_records(numbered, shuffle=True, seed=3)
        first, second = epoch(batches), epoch(batches)
        assert sorted(first) == sorted(second) == list(range(10))
        assert first != second
        index = numbered.with_suffix(".idx")
        assert epoch(open_records(numbered, shuffle=True, seed=3, path_imgidx=index)) == first
        assert epoch(open_records(numbered, shuffle=True, seed=4)) != first

    def test_a_shuffle_sends_each_record_everywhere_equally_often(self, numbered):
        batches, counts = open_records(numbered, 10, shuffle=True), np.zeros((10, 10))
        for _ in range(500):
            counts[np.arange(10), batches.next().index] += 1
            batches.reset()
        assert ((counts - 50) ** 2 / 50).sum() < 140  # Chi-square: 90 is expected.

    @pytest.mark.parametrize("parts", [2, 3, 4, 10])
    @pytest.mark.parametrize("batch_size", [1, 3])
    def test_parts_share_the_records_and_agree_on_the_batches(self, numbered, parts, batch_size):
        ranks = [
            open_records(numbered, batch_size, num_parts=parts, part_index=i, shuffle=1, seed=i)
            for i in range(parts)
        ]
        assert sorted(label for rank in ranks for label in epoch(rank)) == list(range(10))
        assert {len(list(rank)) for rank in ranks} == {len(ranks[0])}

    def test_without_rounding_a_part_has_no_batch_of_filler(self, numbered):
        pads = [b.pad for b in open_records(numbered, 3, num_parts=3, round_batch=False)]
        assert pads == [0]

    def test_reads_several_files_and_folders(self, pack, tmp_path):
        image = encode(noise(4, 4))
        b, a = pack([image] * 2, [7, 8], "b"), pack([image], [5], "a")
        assert epoch(open_records(f"{b};{a}")) == [7, 8, 5]
        assert epoch(open_records(tmp_path)) == [5, 7, 8]

    def test_resumes_anywhere(self, numbered):
        options = {"shuffle": True, "rand_crop": True, "rand_mirror": True, "brightness": 0.3}
        assert_resumes_anywhere(lambda: open_records(numbered, **options), 10)

    def test_refuses_the_position_in_other_data(self, numbered):
        state = open_records(numbered, num_parts=2).get_state()
        with pytest.raises(ValueError, match="num_parts = 2, but this has 1"):
            open_records(numbered).set_state(state)

    def test_augmentations_follow_the_record_and_change_with_the_epoch(self, numbered):
        def images(batches):
            (batch,) = batches
            batches.reset()
            return batch.data[0].asnumpy()[np.argsort(batch.index)]

        plain = open_records(numbered, 10, rand_crop=True, seed=5)
        shuffled = open_records(numbered, 10, rand_crop=True, shuffle=True, seed_aug=5)
        first = images(plain)
        assert np.array_equal(images(shuffled), first)
        assert not np.array_equal(images(plain), first)


class TestLabels:
    def test_several_for_each_image(self, pack):
        path = pack([encode(noise(4, 4))] * 2, [[1, 2, 3], [4, 5, 6]])
        batch = open_records(path, 2, label_width=3).next()
        assert batch.label[0].asnumpy().tolist() == [[1, 2, 3], [4, 5, 6]]
        with pytest.raises(mx.MXNetError, match=r"record 0 .*label_width is 1, but the .* has 3"):
            open_records(path, 2).next().label[0].asnumpy()

    def test_a_list_replaces_them_by_id(self, pack, tmp_path):
        path, image_list = pack([encode(noise(4, 4))] * 3), tmp_path / "labels.lst"
        image_list.write_bytes(b"\xef\xbb\xbf101\t3\t4\tb.png\r\n\r\n100\t1\t2.5\ta.png")
        batches = open_records(path, 2, label_width=2, path_imglist=image_list)
        assert batches.next().label[0].asnumpy().tolist() == [[1, 2.5], [3, 4]]
        with pytest.raises(mx.MXNetError, match=r"record 2 .*id, 102, is not in .*labels.lst"):
            batches.next().label[0].asnumpy()
        with pytest.raises(mx.MXNetError, match=r"labels.lst.*label_width is 1"):
            open_records(path, path_imglist=image_list)
        image_list.write_text("100\t1\ta.png\n100\t2\tb.png\n")
        with pytest.raises(mx.MXNetError, match="line 2: an earlier line gives the id 100 other"):
            open_records(path, path_imglist=image_list)


def overstated(file):
    size = file.index(b"\xff\xc0") + 5
    return file[:size] + struct.pack(">HH", 20000, 20000) + file[size + 4 :]


class TestFaults:
    JPEG = encode(noise(64, 64), "JPEG")

    @pytest.mark.parametrize(
        "file, cause",
        [
            (JPEG[:-200], "cut off"),
            (JPEG[:-300] + JPEG[-100:], "premature end"),
            (overstated(JPEG), "more than the limit"),
            (b"GIF89a", "it is a GIF"),
            (b"", "empty"),
        ],
        ids=["cut", "gap", "huge", "gif", "empty"],
    )
    def test_damage_beyond_the_crop_too_spoils_its_batch_in_every_epoch(self, pack, file, cause):
        batches = open_records(pack([self.JPEG] * 3 + [file] + [self.JPEG] * 2), 2)
        for _ in range(3):
            batches.next().data[0].wait_to_read()
            mx.nd.waitall()  # The fault is in a batch that nobody has yet.
            spoiled = batches.next().data[0]
            for wait in ((spoiled + 1).asnumpy, mx.nd.waitall):
                with pytest.raises(mx.MXNetError, match=rf"images.rec', record 3 .*{cause}"):
                    wait()
            assert batches.next().label[0].asnumpy().tolist() == [4, 5]
            batches.reset()

    @pytest.mark.parametrize(
        "options, message",
        [
            ({"rand_corp": True}, "no argument 'rand_corp'"),
            ({"resize": "large"}, "resize"),
            ({"fill_value": 300}, "fill_value"),
            ({"max_shear_ratio": float("nan")}, "max_shear_ratio must be a number"),
            ({"inter_method": 5}, "inter_method"),
            ({"std_g": 0}, "std_g must not be 0"),
            ({"min_random_scale": 2}, "must not exceed max_random_scale"),
            ({"max_aspect_ratio": 1.33}, "without min_aspect_ratio"),
            ({"max_crop_size": 3}, "both be positive"),
            ({"random_resized_crop": True, "rand_crop": True}, "cannot go with rand_crop"),
            ({"data_shape": (4, 4, 3)}, r"1 or 3 channels, got \(4, 4, 3\)"),
            ({"dtype": "int32"}, "dtype"),
            ({"batch_size": 0}, "batch_size"),
            ({"num_parts": 2, "part_index": 2}, "part_index"),
            ({"num_parts": 11}, "too few for 11 parts"),
            ({"path_imgidx": "absent.idx"}, "absent.idx"),
        ],
    )
    def test_a_bad_argument_raises_at_once(self, numbered, options, message):
        with pytest.raises(mx.MXNetError, match=message):
            open_records(numbered, **options)

    def test_no_records_are_an_error(self, pack, tmp_path):
        with pytest.raises(mx.MXNetError, match=r"must name a \.rec file"):
            open_records("")
        with pytest.raises(mx.MXNetError, match=r"has no \.rec file"):
            open_records(tmp_path)
        with pytest.raises(mx.MXNetError, match=r"images\.rec' has no records"):
            open_records(pack([]))

    def test_takes_arguments_as_old_scripts_give_them(self, numbered):
        options = {"preprocess_threads": 4, "verbose": False, "ctx": "cpu", "shuffle": "false"}
        options |= {"rand_crop": 1, "min_aspect_ratio": None, "path_imgidx": None}
        assert epoch(open_records(numbered, "4", "(3, 4, 4)", **options)) == list(range(10))


def test_lives_through_fork_and_exit(numbered):
    script = f"""
        def start():
            batches = mx.io.ImageRecordIter(path_imgrec={str(numbered)!r}, batch_size=2,
                                            data_shape=(3, 200, 200), shuffle=True, rand_crop=True)
            batches.next()
            return batches

        def rest(batches):
            images = [batch.data[0].asnumpy().tobytes() for batch in batches]
            batches.reset()
            return images + [batch.data[0].asnumpy().tobytes() for batch in batches]

        expected, batches = rest(start()), start()
        child = os.fork()
        assert rest(batches) == expected
        if child:
            assert os.waitpid(child, 0)[1] == 0
        start()  # One is dropped, and one is left, with work under way.
        batches = start()
    """
    run_child(script)
