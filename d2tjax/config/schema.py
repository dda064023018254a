"""Every setting, with its default. docs/configuration.md says what each one does."""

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
    model_validator,
)

GENERATOR = "generator"
"""The component that `generate` uses."""


def _split_names(value: Any) -> Any:
    if isinstance(value, str) and value != "auto":
        return [name.strip() for name in value.split(",") if name.strip()]
    return value


Names = Annotated[tuple[str, ...], BeforeValidator(_split_names)]
Rate = Annotated[float, Field(ge=0, lt=1)]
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
    fields: Names = ()
    ignore: Names = ()
    delexicalise: Literal["auto"] | Names = "auto"
    tokeniser: Literal["word", "character", "subword"] = "word"
    vocabulary_size: Annotated[int, Field(ge=8)] = 20_000
    min_count: PositiveInt = 2
    max_source_tokens: PositiveInt = 1024
    max_target_tokens: PositiveInt = 1024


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


class Transformer(Settings):
    kind: Literal["transformer"]
    layers: PositiveInt = 2
    heads: PositiveInt = 4
    feed_forward: PositiveInt = 512


class Model(Settings):
    embedding: Annotated[int, Field(gt=0, multiple_of=2)] = 128
    encoder: Annotated[RecurrentEncoder | Transformer, Field(discriminator="kind")]
    decoder: Annotated[RecurrentDecoder | Transformer, Field(discriminator="kind")]
    copying: bool = False
    table_features: bool = False
    dropout: Rate = 0.1

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        for name, part in (("encoder", self.encoder), ("decoder", self.decoder)):
            if isinstance(part, Transformer) and self.embedding % part.heads:
                raise ValueError(
                    f"model.{name}.heads={part.heads} must divide model.embedding={self.embedding}"
                )
        return self


class Loss(Settings):
    label_smoothing: Rate = 0.0
    coverage: NonNegativeFloat = 0.0
    hide_rate: Rate = 0.05


class Train(Settings):
    epochs: PositiveFloat = 4
    min_steps: NonNegativeInt = 1000
    steps: PositiveInt | None = None
    batch_size: PositiveInt = 64
    batch_tokens: PositiveInt | None = None
    accumulate: PositiveInt = 1
    buckets: PositiveInt = 6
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
    log_every: PositiveInt = 50


class Decode(Settings):
    search: Literal["beam", "greedy", "sample"] = "beam"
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
        return {"beam": self.n_best, "greedy": 1, "sample": self.samples}[self.search]


class StageChanges(Settings):
    """The component that a stage fits, and where its settings differ from the recipe's."""

    component: Name = GENERATOR
    model: dict[str, Any] = {}
    loss: dict[str, Any] = {}
    train: dict[str, Any] = {}


class Stage(Settings):
    """A stage with its changes applied."""

    name: str
    component: str
    model: Model
    loss: Loss
    train: Train


class Config(Settings):
    seed: Seed = 0
    init: str | None = None
    # Belongs to the machine, so it is never saved with a run.
    devices: PositiveInt | None = Field(None, exclude=True)
    data: Data = Data()
    model: Model
    loss: Loss = Loss()
    train: Train = Train()
    decode: Decode = Decode()
    stages: Annotated[dict[Name, StageChanges], Field(min_length=1)] = {"main": StageChanges()}

    @model_validator(mode="after")
    def _has_a_generator(self) -> Self:
        if all(stage.component != GENERATOR for stage in self.stages.values()):
            raise ValueError(f"stages: none fits the component {GENERATOR!r}")
        return self
