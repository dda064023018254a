"""Open a run folder as the kind of run that it holds."""

from d2tjax.config.resolve import Overrides
from d2tjax.config.schema import Config
from d2tjax.errors import D2TError
from d2tjax.runtime.extractor_run import ExtractorRun
from d2tjax.runtime.folder import RunFolder
from d2tjax.runtime.network_run import NetworkRun
from d2tjax.runtime.run import Run, settings_of
from d2tjax.runtime.template_run import TemplateRun
from d2tjax.storage import PathLike

_KINDS: dict[str, type[Run]] = {"template": TemplateRun, "relations": ExtractorRun}


def open_run(folder: RunFolder, config: Config) -> Run:
    return _KINDS.get(config.model.decoder.kind, NetworkRun)(folder, config)


def load(path: PathLike, overrides: Overrides = None) -> Run:
    """Open a run folder. `overrides` are `decode.*` for all calls, `devices` and `component`."""
    return open_run(RunFolder(path), settings_of(path, overrides))


def load_network(path: PathLike, overrides: Overrides = None) -> NetworkRun:
    return NetworkRun(RunFolder(path), settings_of(path, overrides))


def load_extractor(path: PathLike | None, devices: int | None = None) -> ExtractorRun | None:
    if path is None:
        return None
    config = settings_of(path, {"devices": devices})
    if not config.model.extracts:
        raise D2TError(f"extractor={path} is not a run of the recipe relation-extractor")
    return ExtractorRun(RunFolder(path), config)
