"""The watch that the backend of torch.compile keeps on the memory of weights. It needs no PyTorch."""

import mmap
import os

import numpy as np
import pytest

from tensor_tuned._torch import memory

LONG = 20 * mmap.PAGESIZE + 123


def span(array):
    return range(array.ctypes.data, array.ctypes.data + array.nbytes)


def mapped(file=-1, flags=mmap.MAP_PRIVATE):
    return np.frombuffer(mmap.mmap(file, LONG, flags), np.uint8)


@pytest.fixture
def marks():
    if memory._process.pagemap < 0:
        pytest.skip("this system does not mark written pages")


@pytest.fixture(params=["marks", "copies"])
def either_way(request, monkeypatch):
    if request.param == "marks":
        request.getfixturevalue("marks")
    else:
        monkeypatch.setattr(memory, "_SYS_USERFAULTFD", {})
        monkeypatch.setattr(memory, "_process", memory._Process())
        assert memory.find_unmarked([span(mapped())]) == {0}


@pytest.mark.parametrize("length", [1, 100, 4 * mmap.PAGESIZE, 4 * mmap.PAGESIZE + 1, LONG - 200])
def test_a_write_to_any_byte_is_noticed_and_none_beside(either_way, length):
    whole, other = mapped(), mapped()
    own = whole[77 : 77 + length]
    edges = [at - 77 - before for at in range(0, LONG, mmap.PAGESIZE) for before in (0, 1)]
    for at in {0, length // 2, length - 1, *(at for at in edges if 0 <= at < length)}:
        watch = memory.Watch([span(other), span(own), range(0)])
        whole[[76, 77 + length]] += 1
        assert own.sum() >= other.sum()
        assert watch.find_written() == set()
        own[at] += 1
        assert watch.find_written() == {1}


def test_a_later_watch_hides_nothing_from_an_earlier_one(either_way):
    array = mapped()
    earlier, equal = memory.Watch([span(array)]), memory.Watch([span(array)])
    assert earlier.find_written() == equal.find_written() == set()
    array[LONG // 2] = 1
    later = memory.Watch([span(array[5:])])
    assert (earlier.find_written(), later.find_written()) == ({0}, set())


def test_a_mapped_file_and_a_write_by_the_system(marks, tmp_path):
    (tmp_path / "weights").write_bytes(b"\1" * LONG)
    with (tmp_path / "weights").open("rb", buffering=0) as file:
        arrays = [mapped(file.fileno()), mapped(file.fileno()), mapped()]
        assert memory.find_unmarked(list(map(span, arrays))) == set()
        watch = memory.Watch(list(map(span, arrays)))
        assert arrays[0].sum() == LONG
        arrays[1][LONG // 2] = 2
        assert file.readinto(arrays[2][LONG // 2 :][:8]) == 8
    assert watch.find_written() == {1, 2}


def test_shared_memory_is_written_through_another_mapping(tmp_path):
    (tmp_path / "weights").write_bytes(bytes(LONG))
    with (tmp_path / "weights").open("r+b") as file:
        array, alias = (mapped(file.fileno(), mmap.MAP_SHARED) for _ in range(2))
    spans = [span(array[:100]), span(array)]
    assert memory.find_unmarked(spans) == {1}
    watch = memory.Watch(spans)
    assert watch.find_written() == set()
    alias[LONG // 2] = 1
    assert watch.find_written() == {1}


def test_a_private_mapping_follows_its_file_but_not_its_name(either_way, tmp_path):
    arrays = []
    for name in "edited file", "replaced", "deleted", "new":
        (tmp_path / name).write_bytes(bytes(LONG))
        os.utime(tmp_path / name, (len(name), len(name)))
        with (tmp_path / name).open("rb") as file:
            arrays.append(mapped(file.fileno()))
    watch = memory.Watch(list(map(span, arrays[:3])))

    with (tmp_path / "edited file").open("r+b") as file:
        os.pwrite(file.fileno(), b"\1", LONG // 2)
    (tmp_path / "new").replace(tmp_path / "replaced")
    (tmp_path / "deleted").unlink()
    assert watch.find_written() == {0}


def test_a_forked_child_watches_its_own_memory(either_way):
    arrays = [mapped() for _ in range(3)]
    watch = memory.Watch(list(map(span, arrays)))
    arrays[0][LONG // 2] = 1
    if not (child := os.fork()):
        is_right = False
        try:
            before = watch.find_written()
            arrays[1][LONG // 2] = 1
            is_right = (before, watch.find_written()) == ({0}, {0, 1})
        finally:
            os._exit(not is_right)
    assert os.waitpid(child, 0)[1] == 0
    assert watch.find_written() == {0}
