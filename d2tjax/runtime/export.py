"""A run without all that only training needs."""

from d2tjax.config.resolve import stages_of
from d2tjax.config.schema import RERANKER, TEACHER
from d2tjax.data.corpora import CORPORA
from d2tjax.errors import D2TError
from d2tjax.runtime.folder import RunFolder
from d2tjax.storage import PathLike, locate


def export(run: PathLike, out: PathLike) -> None:
    """Write the settings, the vocabulary and the weights into the new folder `out`."""
    source, target = RunFolder(run), RunFolder(out)
    config, fingerprints = source.read_manifest()
    if target.path.exists() and (not target.path.is_dir() or any(target.path.iterdir())):
        raise D2TError(f"{target.path} exists and is not empty; choose another folder")
    last = {stage.component: stage for stage in stages_of(config) if stage.component != TEACHER}
    for stage in last.values():
        # A checker with no field to read is never trained, and one that is comes first.
        if stage.component != RERANKER and source.stage(stage.name).read_result() is None:
            raise D2TError(f"{source.path} has not finished training; run its train command again")
    for stage in last.values():
        own, copy = source.stage(stage.name), target.stage(stage.name)
        if own.has_weights():
            copy.write_weights(own.read_weights())
        copy.write_result(own.read_result())
    if source.has_features():
        target.write_features(source.read_features())

    def bare(path: str | None) -> str | None:
        """The paths of the training machine are of no use elsewhere, and nobody's business."""
        return path if path is None or path in CORPORA else locate(path).name

    data = {key: bare(getattr(config.data, key)) for key in ("source", "valid", "test")}
    changes = {"init": bare(config.init), "teacher": bare(config.teacher)}
    config = source.with_chosen_decode(config)
    # Last, so that a folder which opens is a whole one.
    target.write_manifest(
        config.model_copy(update=changes | {"data": config.data.model_copy(update=data)}),
        fingerprints,
    )
