"""Apply overrides to settings, and refuse those that are unknown or would do nothing."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, get_args

import yaml
from pydantic import ValidationError

from d2tjax.config import parts, schema
from d2tjax.config.basics import Settings
from d2tjax.config.schema import RANKER, RERANKER, RULES, TEACHER, Config, Stage
from d2tjax.errors import D2TError, suggest

Tree = dict[str, Any]
Overrides = Mapping[str, Any] | Iterable[str] | None

STAGE_SECTIONS = ("model", "loss", "train", "decode")
# `decode.*` is the generator's, and may change; a teacher's texts must not change with it.
_HELPERS = (RERANKER, RANKER, RULES)
_NOT_SHARED = {TEACHER: ("decode",), **dict.fromkeys(_HELPERS, ("decode", "model", "loss"))}


def _keys_by_kind(slot: str) -> dict[str, set[str]]:
    choices = get_args(parts.Model.model_fields[slot].annotation)
    return {
        kind: set(part.model_fields)
        for part in choices
        for kind in get_args(part.model_fields["kind"].annotation)
    }


_PART_KEYS = {slot: _keys_by_kind(slot) for slot in ("encoder", "decoder")}


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Tree:
    """Nested settings under dotted keys."""
    flat: Tree = {}
    for key, value in tree.items():
        if isinstance(value, Mapping) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def parse_overrides(overrides: Overrides) -> Tree:
    """Dotted keys and their values, from a mapping or from `key=value` strings."""
    if overrides is None or isinstance(overrides, Mapping):
        flat = flatten(overrides or {})
        # An empty section changes nothing, but an empty stage is a stage.
        return {
            key: value for key, value in flat.items() if value != {} or key.startswith("stages.")
        }
    parsed = {}
    for item in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, text = item.partition("=")
        if not equals or not key:
            raise D2TError(f"expected key=value, got {item!r}")
        try:
            # Scalars stay text until the schema types them, so that a column may be named `no`.
            is_yaml = text == "null" or text.startswith(("[", "{"))
            parsed[key] = yaml.safe_load(text) if is_yaml else text
        except yaml.YAMLError as error:
            raise D2TError(f"{key}: cannot read the value {text!r}") from error
    return flatten(parsed)


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Tree:
    """`base` with dotted `changes`."""
    # Whoever asks for a number of epochs means it, however few steps they hold.
    changes = dict(changes)
    for key in [key for key in changes if key.endswith("train.epochs")]:
        changes.setdefault(key.removesuffix("epochs") + "min_steps", 0)
    tree = dict(base)
    # A new kind goes first, so that it never sweeps away a key that was asked for.
    for key in sorted(changes, key=lambda key: not key.endswith(".kind")):
        tree = _with_value(tree, key, changes[key])
    return tree


def _with_value(tree: Tree, key: str, value: Any) -> Tree:
    """A part that gets another kind keeps the settings that still apply."""
    head, _, rest = key.partition(".")
    section = dict(tree[head]) if isinstance(tree.get(head), Mapping) else {}
    if rest == "kind" and (kept := _PART_KEYS.get(head, {}).get(str(value))):
        section = {name: old for name, old in section.items() if name in kept}
    if rest:
        return tree | {head: _with_value(section, rest, value)}
    return tree | {head: section if value == {} else value}


def stages_of(config: Config) -> list[Stage]:
    """The stages in order, each with its full settings."""
    shared = config.model_dump(include=set(STAGE_SECTIONS))
    stages = []
    for name, changes in config.stages.items():
        base: Tree = shared | {section: {} for section in _NOT_SHARED.get(changes.component, ())}
        if changes.component == TEACHER:
            # A student is only as faithful as the texts that it learns from.
            base["decode"] = {"check": config.train.skip_noisy}
        tree = merge(base, flatten(changes.model_dump())) | {"name": name}
        own = validate(Stage, tree, f"stages.{name}.")
        cap = min(filter(None, (config.train.steps, own.train.steps)), default=None)
        # A classifier has no text to score.
        select = own.train.select if own.model.writes or own.train.select == "last" else "loss"
        stages.append(validate(Stage, merge(tree, {"train.steps": cap, "train.select": select})))
    return stages


def component_of(config: Config, component: str) -> Config:
    """The settings of a run in which `component`, as its last stage left it, is the generator."""
    stages = {stage.component: stage for stage in stages_of(config)}
    if component not in stages:
        raise D2TError(f"the run has no component {component!r}; {suggest(component, stages)}")
    if not (stage := stages[component]).model.writes:
        raise D2TError(f"the component {component!r} writes no text")
    update = {section: getattr(stage, section) for section in STAGE_SECTIONS}
    data = config.data.model_copy(update={"draft": None, "required": None})
    update["decode"] = stage.decode.model_copy(update={"rerank": 0.0})
    update["data"] = config.data if stage.model.edits else data
    helpers = {name: own for name, own in config.stages.items() if own.component in _HELPERS}
    stages_kept = helpers | {stage.name: schema.StageChanges()}
    return config.model_copy(update=update | {"stages": stages_kept})


def validate[S: Settings](kind: type[S], tree: Mapping[str, Any], prefix: str = "") -> S:
    """`tree` as settings, or one line about its first fault."""
    try:
        return kind.model_validate(tree)
    except ValidationError as error:
        fault = error.errors()[0]
        steps = list(itertools.pairwise(["", *map(str, fault["loc"])]))
        kinds = [own for own in steps if own[1] in _PART_KEYS.get(own[0], ())]
        key = ".".join(own[1] for own in steps if own not in kinds and "[" not in own[1])
        if fault["type"] == "extra_forbidden":
            key = next(iter(flatten({key: fault["input"]})))
            message = _unknown_key(key, prefix, kinds[0][1] if kinds else None)
        elif fault["type"] == "value_error":
            message = str(fault["ctx"]["error"])
        elif fault["type"] == "missing":
            message = f"{prefix}{key} is required"
        else:
            message = f"{prefix}{key}={fault['input']}: {fault['msg'][0].lower()}{fault['msg'][1:]}"
        raise D2TError(message) from error


def known_keys(kind: str | None = None) -> list[str]:
    """Every key of the schema; of encoders and decoders, only those of `kind` if it is given."""
    keys = ["seed", "init", "teacher", "size", "reranker", "checks", "devices"]
    for section in (schema.Data, parts.Model, schema.Loss, schema.Train, schema.Decode):
        keys += [f"{section.__name__.lower()}.{name}" for name in section.model_fields]
    keys += [f"model.critic.{name}" for name in parts.Critic.model_fields]
    for slot, table in _PART_KEYS.items():
        names = table.get(kind or "") or set().union(*table.values())
        keys += [f"model.{slot}.{name}" for name in sorted(names)]
    return keys


def _unknown_key(key: str, prefix: str, kind: str | None) -> str:
    if kind and key in known_keys():
        part = key.rpartition(".")[0]
        own = [name for name in known_keys(kind) if name.startswith(f"{part}.")]
        return f"{prefix}{key} does not apply to {part}.kind={kind}, which has {', '.join(own)}"
    leaf = key.rpartition(".")[2]
    same_leaf = [name for name in known_keys(kind) if name.endswith(f".{leaf}")]
    hint = f"did you mean {' or '.join(same_leaf)}?" if same_leaf else None
    return f"unknown key {prefix}{key}; {hint or suggest(key, known_keys(kind))}"
