"""Any encoder with any autoregressive decoder."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from d2tjax.config import schema
from d2tjax.data.batch import BEGIN, SourceBatch
from d2tjax.layers.noise import Seeds
from d2tjax.layers.output import Prediction
from d2tjax.models.base import Model
from d2tjax.models.recurrent import RecurrentDecoder
from d2tjax.models.transformer import TransformerDecoder
from d2tjax.seams import Aux, Memories, Params, State, Stepper

DECODERS = {schema.RecurrentDecoder: RecurrentDecoder, schema.Transformer: TransformerDecoder}


class Seq2Seq(Model):
    def setup(self) -> None:
        super().setup()
        config = self.config
        self.decoder = DECODERS[type(config.decoder)](
            config.embedding, config.dropout, config.decoder
        )

    def __call__(self, source: SourceBatch, target: Int[Array, "B T"], seeds: Seeds) -> Prediction:
        """The prediction of each word of `target` from the words before it."""
        memories = self.encode(source, seeds)
        previous = jnp.pad(target[:, :-1], ((0, 0), (1, 0)), constant_values=BEGIN)
        return self.prediction(memories, self.decoder(memories, self.words(previous), seeds))

    def encode(self, source: SourceBatch, seeds: Seeds = None) -> Memories:
        return self.decoder.prepare(self._read_source(source, seeds))

    def start(self, memories: Memories, hypotheses: int, steps: int) -> State:
        return self.decoder.start(memories, hypotheses, steps)

    def step(
        self, memories: Memories, state: State, token: Int[Array, "B K"], position: Int[Array, " B"]
    ) -> tuple[Float[Array, "B K X"], State, Aux]:
        readout, state = self.decoder.step(memories, state, self.words(token), position)
        prediction = self.prediction(memories, readout)
        gate = None if prediction.copy_logit is None else jax.nn.sigmoid(prediction.copy_logit)
        return prediction.log_probs(), state, Aux(readout.attention, gate)

    @nn.nowrap
    def stepper(self, params: Params) -> Stepper:
        return Stepper(*self._with_weights(params, Stepper._fields))
