"""BFGS from a given inverse Hessian, which neither torch's nor SciPy's can take, for a batch of
problems at once. Its line search and its stopping are decided on the device."""

from torch import Tensor

from .. import _core
from ..common.errors import InputError
from .backends import TWIN, choose_backend, launch_on
from .bfgs_twin import Settings, State, twin_step

_MOST_PAIRS = 256
_VALUE, _LENGTH, _STEPS, _DONE = 0, 1, 4, 6  # in a status


class Bfgs:
    """Each `step` takes the cost at `state.trials`, and chooses the next ones."""

    def __init__(self, start: Tensor, settings: Settings, backend: str | None = None) -> None:
        (batch, size), start = start.shape, start.detach().float().contiguous()
        self._settings, self._backend = settings, choose_backend(start.device, backend)
        status, self._memory = start.new_zeros(batch, 7), min(settings.most_steps, _MOST_PAIRS)
        status[:, _LENGTH], status[:, _STEPS] = 1, -1
        vectors = start.new_zeros(4, batch, size)
        vectors[::3] = start
        make = start.new_zeros if self._backend == TWIN else start.new_empty
        points, gradients, directions, trials = vectors
        history = make(batch, self._memory, 2, size)
        self.state = State(status, points, gradients, directions, trials, history)
        self._addresses = [array.data_ptr() for array in self.state]

    def step(self, values: Tensor, gradients: Tensor, preconditioned: Tensor) -> bool:
        """Whether all members are known to be done, as they can be on the CPU without a wait."""
        points, given = (
            self.state.points,
            [x.contiguous() for x in (values, gradients, preconditioned)],
        )
        wanted = [
            (shape, points.dtype, points.device)
            for shape in (points.shape[:1], *[points.shape] * 2)
        ]
        if [(x.shape, x.dtype, x.device) for x in given] != wanted:
            raise InputError(
                "expected a value and two gradients for each member, like its unknowns"
            )
        if self._backend == TWIN:
            twin_step(self.state, self._settings, *given)
            return points.is_cpu and bool(self.state.status[:, _DONE].all())
        batch, size = points.shape
        job = self._backend, batch, size, self._memory, self._settings
        addresses, known = self._addresses + [x.data_ptr() for x in given], []
        launch_on(points.device, lambda on: known.append(_core.bfgs_step(*job, addresses, on)))
        return known[0]

    @property
    def values(self) -> Tensor:
        """Of the cost at `state.points`."""
        return self.state.status[:, _VALUE]

    def look(self) -> tuple[float, int, bool]:
        """The first member's value and steps, and whether all are done. This waits for a GPU."""
        statuses = self.state.status.tolist()
        return statuses[0][_VALUE], int(statuses[0][_STEPS]), all(x[_DONE] for x in statuses)
