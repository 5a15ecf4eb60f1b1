"""Look at a work directory, and tidy it. `mtgraph.api` exports these functions."""

from mtgraph.loading import DEFAULT_WORKDIR, PathLike


def status(workdir: PathLike = DEFAULT_WORKDIR) -> None:
    raise NotImplementedError


def report(workdir: PathLike = DEFAULT_WORKDIR) -> None:
    raise NotImplementedError


def clean(workdir: PathLike = DEFAULT_WORKDIR) -> None:
    raise NotImplementedError
