from concurrent.futures import ThreadPoolExecutor

import torch

from pirates_fast.ops.memory import Recycler, scratch

CPU = torch.device("cpu")


def test_large_memory_is_reused_only_once_nothing_sees_it():
    recycler, like, shape = Recycler(), torch.empty(0), (2, 2**22)
    first = recycler.empty(like, shape).fill_(1)
    place, survivor = first.data_ptr(), first[1, :5].detach().numpy()
    assert (first.shape, first.is_contiguous(), place % 64) == (shape, True, 0)
    del first
    second = recycler.empty(like, shape).fill_(2)
    assert survivor.tolist() == [1] * 5
    del survivor
    third = recycler.empty(like, shape)
    assert (third.data_ptr(), third[1, -1], second[1, -1]) == (place, 1, 2)
    del third
    assert recycler.empty(like.double(), shape).fill_(3).sum() == 3 * 2**23


def test_threads_share_no_scratch():
    own = scratch(CPU, 1000)
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(scratch, CPU, 1000).result()
    assert min(len(own), len(other)) >= 1000
    assert own.data_ptr() != other.data_ptr()
    assert len(scratch(CPU, len(own) + 1)) > len(own)
