"""Model files, as the commands open and replace them."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from quadric.atomic import locked, refuse_overwriting, refuse_shared_stream
from quadric.errors import InputError
from quadric.learner import Learner
from quadric.moments import Moments
from quadric.storage import records


def load_model(path: str) -> Learner:
    """The classifier or detector in a file."""
    model = records.load(path)
    if not isinstance(model, Learner):
        raise InputError(f"{path} holds an estimate, not a classifier.\nMake one with quadric fit.")
    return model


def as_posterior(value: Any, path: str) -> Any:
    """What a file held, as a belief about mean and covariance: a `NormalWishart`."""
    from quadric.inference import NormalGamma, NormalWishart

    if isinstance(value, Moments) and value.count:
        return NormalWishart.reference(value.names or len(value.mean)).update(value)
    if isinstance(value, NormalGamma):
        scatter = [[2 * value.rate]]
        parameters = [value.mean], value.strength, 2 * value.shape, scatter, value.names
        return NormalWishart(*parameters, withheld=value.missing)
    if isinstance(value, NormalWishart):
        return value
    raise InputError(
        f"{path} does not hold one estimate of mean and covariance.\n"
        "Make one with quadric estimate -o, without --by, --known-mean or --known-variance."
    )


def check_output(output: str | None, inputs: Iterable[str]) -> None:
    """Refuse, before any long work, an output that is one of the `inputs` or has no place."""
    if output is None:
        return
    refuse_overwriting(output, inputs)
    if output in ("", "-") or os.path.isdir(output):
        raise InputError(f'"{output}" cannot be the output.\nGive -o the name of a file.')
    if not os.path.isdir(os.path.dirname(output) or "."):
        raise InputError(f"{output}: there is no such folder.")


def turn_at(output: str | None) -> AbstractContextManager[None]:
    """Wait for other commands that are changing the file `output`, and make them wait."""
    if output:
        refuse_shared_stream(output)
    return locked(output) if output and os.path.isfile(output) else nullcontext()
