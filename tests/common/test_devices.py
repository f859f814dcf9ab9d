from concurrent.futures import ThreadPoolExecutor
from threading import Event

import torch

from pirates_fast.common.devices import float32_autograd


def test_fits_that_overlap_in_threads_keep_float32_and_restore_the_callers_dtype():
    second_began, first_ended = Event(), Event()

    @float32_autograd()
    def second():
        second_began.set()
        first_ended.wait(10)
        return torch.zeros(1).dtype

    torch.set_default_dtype(torch.float64)
    try:
        with ThreadPoolExecutor(1) as pool:
            with float32_autograd():
                seen = pool.submit(second)
                second_began.wait(10)
            first_ended.set()
        assert (seen.result(), torch.get_default_dtype()) == (torch.float32, torch.float64)
    finally:
        torch.set_default_dtype(torch.float32)
