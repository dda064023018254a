"""Every setting, with its default. docs/configuration.md says what each one does."""

import sys
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

GENERATOR = "generator"
"""The component that `generate` uses."""
TEACHER = "teacher"
"""The component whose texts the generator learns from, in place of the references."""
NO_TEACHER = "none"


def _split_names(value: Any) -> Any:
    if isinstance(value, str) and value != "auto":
        return [name.strip() for name in value.split(",") if name.strip()]
    return value


Names = Annotated[tuple[str, ...], BeforeValidator(_split_names)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Chance = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
Precision = Literal["auto", "float32", "bfloat16"]
Cell = Literal["lstm", "gru"]


class Settings(BaseModel):
    """Frozen and hashable, so that a section can be a static argument of a compiled function."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Data(Settings):
    source: str | None = None
    valid: str | None = None
    test: str | None = None
    target: str = "text"
    id: str | None = None
    draft: str | None = None
    required: str | None = None
    fields: Names = ()
    ignore: Names = ()
    delexicalise: Literal["auto"] | Names = "auto"
    tokeniser: Literal["word", "character", "subword"] = "word"
    vocabulary_size: Annotated[int, Field(ge=8)] = 20_000
    min_count: PositiveInt = 2
    max_source_tokens: PositiveInt = 1024
    max_target_tokens: PositiveInt = 1024

    @property
    def unlimited(self) -> Self:
        """For examples that are made, whose length is no fault of the user's data."""
        limits = dict.fromkeys(("max_source_tokens", "max_target_tokens"), sys.maxsize)
        return self.model_copy(update=limits)


class RecurrentEncoder(Settings):
    kind: Cell
    layers: PositiveInt = 1
    size: Annotated[int, Field(gt=0, multiple_of=2)] = 256


class RecurrentDecoder(Settings):
    kind: Cell
    layers: PositiveInt = 1
    size: PositiveInt = 256
    attention: Literal["bilinear", "additive"] = "bilinear"
    input_feeding: bool = True
    coverage: bool = False


class Blocks(Settings):
    kind: str
    layers: PositiveInt = 2
    heads: PositiveInt = 4
    feed_forward: PositiveInt = 512


class Transformer(Blocks):
    kind: Literal["transformer"]


class Levenshtein(Blocks):
    kind: Literal["levenshtein"]
    apart: Literal["none", "delete", "count", "both", "each"] = "none"
    delete_layers: PositiveInt | None = None
    count_layers: PositiveInt | None = None
    neighbours: bool = True
    distance_to_end: bool = True

    @model_validator(mode="after")
    def _exits_exist(self) -> Self:
        for name, layers in (("delete", self.delete_layers), ("count", self.count_layers)):
            if layers and layers > self.layers:
                raise ValueError(
                    f"model.decoder.{name}_layers={layers} is more than "
                    f"model.decoder.layers={self.layers}"
                )
        return self


class Model(Settings):
    embedding: Annotated[int, Field(gt=0, multiple_of=2)] = 128
    encoder: Annotated[RecurrentEncoder | Transformer, Field(discriminator="kind")]
    decoder: Annotated[RecurrentDecoder | Transformer | Levenshtein, Field(discriminator="kind")]
    copying: bool = False
    table_features: bool = False
    dropout: Rate = 0.1

    @property
    def edits(self) -> bool:
        """Whether it edits a canvas, and does not write from left to right."""
        return isinstance(self.decoder, Levenshtein)

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        for name, part in (("encoder", self.encoder), ("decoder", self.decoder)):
            if isinstance(part, Blocks) and self.embedding % part.heads:
                raise ValueError(
                    f"model.{name}.heads={part.heads} must divide model.embedding={self.embedding}"
                )
        return self


class Loss(Settings):
    label_smoothing: Rate = 0.0
    coverage: NonNegativeFloat = 0.0
    hide_rate: Rate = 0.05
    draft_rate: Chance = 0.6
    empty_rate: Chance = 0.3
    own_rate: Chance = 0.5


class Train(Settings):
    epochs: PositiveFloat = 4
    min_steps: NonNegativeInt = 1000
    steps: PositiveInt | None = None
    batch_size: PositiveInt = 64
    batch_tokens: PositiveInt | None = None
    accumulate: PositiveInt = 1
    buckets: PositiveInt = 6
    start_from_teacher: bool = True
    updates: NonNegativeFloat = 0.5
    variations: NonNegativeFloat = 0.0
    optimiser: Literal["adam", "adagrad", "sgd"] = "adam"
    learning_rate: PositiveFloat = 0.002
    schedule: Literal["linear", "cosine", "inverse_sqrt", "constant"] = "linear"
    warmup: NonNegativeInt = 100
    weight_decay: NonNegativeFloat = 0.0
    clip_norm: PositiveFloat | None = 5.0
    precision: Precision = "auto"
    validate_every: PositiveInt = 500
    select: Literal["loss", "bleu", "chrf"] = "loss"
    patience: PositiveInt | None = 5
    average: PositiveInt = 1
    checkpoint_every: PositiveInt = 500
    keep_checkpoints: PositiveInt = 2
    log_every: PositiveInt = 50


class Decode(Settings):
    search: Literal["beam", "greedy", "sample", "edit"] = "beam"
    batch_size: PositiveInt = 32
    min_length: NonNegativeInt = 1
    max_length: PositiveInt | None = None
    block_ngrams: PositiveInt | None = None
    allow_unknown: bool = False
    precision: Precision = "auto"
    beam_size: PositiveInt = 5
    n_best: PositiveInt = 1
    length_penalty: Annotated[float, Field(ge=0, le=3)] = 1.0
    coverage_penalty: NonNegativeFloat = 0.0
    early_stop: bool = True
    samples: PositiveInt = 1
    temperature: PositiveFloat = 1.0
    top_k: PositiveInt | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    seed: Seed | None = None
    rounds: Annotated[int, Field(ge=0, le=255)] = 10
    insert_bonus: float = 0.0
    gap_sizes: PositiveInt = 1

    @model_validator(mode="after")
    def _limits_agree(self) -> Self:
        if self.search == "beam" and self.n_best > self.beam_size:
            raise ValueError(
                f"decode.n_best={self.n_best} is more than decode.beam_size={self.beam_size}"
            )
        if self.max_length is not None and self.min_length > self.max_length:
            raise ValueError(
                f"decode.min_length={self.min_length} is more than "
                f"decode.max_length={self.max_length}"
            )
        return self

    @property
    def texts_per_row(self) -> int:
        return {"beam": self.n_best, "sample": self.samples}.get(self.search, 1)


class StageChanges(Settings):
    """The component that a stage fits, and where its settings differ from the recipe's."""

    component: Name = GENERATOR
    model: dict[str, Any] = {}
    loss: dict[str, Any] = {}
    train: dict[str, Any] = {}
    decode: dict[str, Any] = {}

    @model_validator(mode="after")
    def _only_a_teacher_searches_apart(self) -> Self:
        if self.decode and self.component != TEACHER:
            raise ValueError("only a teacher's stage has its own decode settings; set decode.*")
        return self


class Stage(Settings):
    """A stage with its changes applied."""

    name: str
    component: str
    model: Model
    loss: Loss
    train: Train
    decode: Decode

    @model_validator(mode="after")
    def _search_suits_decoder(self) -> Self:
        if self.model.edits != (self.decode.search == "edit"):
            fitting = "edit" if self.model.edits else "beam, greedy or sample"
            raise ValueError(
                f"decode.search={self.decode.search} does not suit "
                f"model.decoder.kind={self.model.decoder.kind}, which needs {fitting}"
            )
        return self


class Config(Settings):
    seed: Seed = 0
    init: str | None = None
    teacher: str | None = None
    # Belongs to the machine, so it is never saved with a run.
    devices: PositiveInt | None = Field(None, exclude=True)
    data: Data = Data()
    model: Model
    loss: Loss = Loss()
    train: Train = Train()
    decode: Decode = Decode()
    stages: Annotated[dict[Name, StageChanges], Field(min_length=1)] = {"main": StageChanges()}

    @property
    def has_teacher(self) -> bool:
        has_stage = any(stage.component == TEACHER for stage in self.stages.values())
        return has_stage or self.teacher not in (None, NO_TEACHER)

    @field_validator("stages")
    @classmethod
    def _named_teacher_needs_no_stage(
        cls, stages: dict[str, StageChanges], info: ValidationInfo
    ) -> dict[str, StageChanges]:
        if info.data.get("teacher") is None:
            return stages
        return {name: stage for name, stage in stages.items() if stage.component != TEACHER}

    @model_validator(mode="after")
    def _has_a_generator(self) -> Self:
        components = [stage.component for stage in self.stages.values()]
        if GENERATOR not in components:
            raise ValueError(f"stages: none fits the component {GENERATOR!r}")
        if TEACHER in components[components.index(GENERATOR) :]:
            raise ValueError("stages: the teacher's must come before the generator's")
        return self
