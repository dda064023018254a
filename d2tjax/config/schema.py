"""Every setting, with its default. docs/configuration.md says what each one does."""

import itertools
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
RERANKER = "reranker"
"""The component that reads facts back from the generator's candidates."""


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
Attention = Literal["bilinear", "additive", "dual", "word", "hybrid", "content", "coarse_to_fine"]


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
    tokeniser: Literal["word", "space", "character", "subword", "auto"] = "word"
    linearise: Literal["markers", "names", "values", "triples"] = "markers"
    missing: Names = ("N/A",)
    encoding: str | None = None
    verbatim: Names = ()
    paraphrased: Names = ()
    mandatory: Names = ()
    optional: Names = ()
    unused: Names = ()
    vocabulary_size: Annotated[int, Field(ge=8)] = 20_000
    min_count: PositiveInt = 2
    min_field_count: PositiveInt = 1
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
    bidirectional: bool = True
    field_gate: bool = False
    keep_input: bool = False

    @model_validator(mode="after")
    def _gate_has_a_cell(self) -> Self:
        if self.field_gate and self.kind != "lstm":
            raise ValueError("model.encoder.field_gate needs model.encoder.kind=lstm")
        return self


class Records(Settings):
    kind: Literal["records"]
    size: PositiveInt = 256


class Descriptors(Settings):
    kind: Literal["descriptors"]
    size: PositiveInt = 128


class Convolution(Settings):
    kind: Literal["convolution"]
    size: PositiveInt = 128


class RecurrentDecoder(Settings):
    kind: Cell
    layers: PositiveInt = 1
    size: PositiveInt = 256
    attention: Attention = "bilinear"
    attend_first: bool = False
    input_feeding: bool = True
    coverage: bool = False


class Window(Settings):
    kind: Literal["window"]
    size: PositiveInt = 256
    context: PositiveInt = 10
    whole_table: bool = True


class Classifier(Settings):
    kind: Literal["facts", "relations"]
    size: PositiveInt | None = None
    pooling: Literal["max", "last"] = "max"
    confidence: Rate = 0.0


class Template(Settings):
    kind: Literal["template"]
    players: NonNegativeInt = 6


class Blocks(Settings):
    kind: str
    layers: PositiveInt = 2
    heads: PositiveInt = 4
    feed_forward: PositiveInt = 512


class Transformer(Blocks):
    kind: Literal["transformer"]


class TableTransformer(Blocks):
    kind: Literal["table"]
    structure_bias: bool = True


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


AnyEncoder = RecurrentEncoder | Transformer | TableTransformer | Records | Descriptors | Convolution
AnyDecoder = RecurrentDecoder | Transformer | Levenshtein | Window | Classifier | Template


class Model(Settings):
    embedding: Annotated[int, Field(gt=0, multiple_of=2)] = 128
    encoder: Annotated[AnyEncoder, Field(discriminator="kind")] = RecurrentEncoder(kind="lstm")
    decoder: Annotated[AnyDecoder, Field(discriminator="kind")]
    copying: bool = False
    copy_head: Literal["gate", "joint", "added", "conditional"] = "gate"
    selective_read: bool = False
    table_features: bool = False
    field_size: PositiveInt = 50
    position_size: PositiveInt = 5
    reconstruction: PositiveInt | None = None
    dropout: Rate = 0.1

    @property
    def writes(self) -> bool:
        """Whether it is a network that writes text."""
        return not isinstance(self.decoder, Classifier | Template)

    @property
    def extracts(self) -> bool:
        return self.decoder.kind == "relations"

    @property
    def attention(self) -> str | None:
        return self.decoder.attention if isinstance(self.decoder, RecurrentDecoder) else None

    @property
    def attends_to_fields(self) -> bool:
        return self.attention in ("dual", "hybrid", "content")

    @property
    def gates_fields(self) -> bool:
        return isinstance(self.encoder, RecurrentEncoder) and self.encoder.field_gate

    @model_validator(mode="after")
    def _copy_head_suits_decoder(self) -> Self:
        has_gate = self.copy_head == "gate"
        if self.copying and (
            (self.edits and not has_gate) or (self.decoder.kind == "window" and has_gate)
        ):
            raise ValueError(
                f"model.copy_head={self.copy_head} does not suit "
                f"model.decoder.kind={self.decoder.kind}"
            )
        return self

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
    selection: NonNegativeFloat = 1.0
    records_mentioned: PositiveFloat = 8.5
    reconstruction: NonNegativeFloat = 1.0
    total_variation: NonNegativeFloat = 1.0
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
    skip_noisy: bool = False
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
    sharding: Literal["replicated", "sharded"] = "replicated"
    profile_at: NonNegativeInt | None = None


class Decode(Settings):
    search: Literal["beam", "greedy", "sample", "edit"] = "beam"
    batch_size: PositiveInt = 32
    min_length: NonNegativeInt = 1
    max_length: PositiveInt | None = None
    block_ngrams: PositiveInt | None = None
    allow_unknown: bool = False
    replace_unknown: bool = False
    rerank: NonNegativeFloat = 0.0
    check: bool = False
    wider_beam: PositiveInt = 5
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
        if self.replace_unknown and self.block_ngrams:
            raise ValueError("decode.replace_unknown could repeat what decode.block_ngrams blocks")
        candidates = {"beam": self.beam_size, "sample": self.samples, "edit": self.rounds}
        if self.rerank and candidates.get(self.search, 1) < 2:
            raise ValueError(
                f"decode.rerank has only one candidate to rank with decode.search={self.search}; "
                "raise decode.beam_size, decode.samples or decode.rounds, or set decode.rerank=0"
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
        if (self.model.decoder.kind == "facts") != (self.component == RERANKER):
            raise ValueError(
                f"model.decoder.kind=facts is for the component {RERANKER!r}, and only it"
            )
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
        if self.decode.rerank and RERANKER not in components:
            raise ValueError("decode.rerank needs a run that was trained with reranker=true")
        if self.decode.check and self.data.linearise == "triples":
            raise ValueError(
                "decode.check needs the words of values; data.linearise=triples has none"
            )
        if self.model.copying and self.data.linearise == "triples":
            raise ValueError(
                "model.copying needs words to copy, and data.linearise=triples has none"
            )
        if GENERATOR not in components and not self.model.extracts:
            raise ValueError(f"stages: none fits the component {GENERATOR!r}")
        if TEACHER in itertools.dropwhile(GENERATOR.__ne__, components):
            raise ValueError("stages: the teacher's must come before the generator's")
        return self
