"""Shape inference: runs shapes through a model as BigDL would run tensors."""

from modelyard.errors import InvalidModel
from modelyard.formats.bigdl.module import Module
from modelyard.formats.bigdl.shapes import Activity, Mismatch, Open, settle, tensor
from modelyard.formats.bigdl.types import registry

_MAX_ENTRIES = 4096
_MAX_WORK = 4_000_000


class Inference:
    def __init__(self, *, assume_batch: bool) -> None:
        self.outputs: dict[Module, Activity] = {}
        self._assume_batch = assume_batch
        self._budget = _MAX_WORK

    def run(self, module: Module, given: Activity) -> Activity:
        if self._budget <= 0:
            return None
        while isinstance(given, Open) and given.shape is not None:
            given = given.shape
        try:
            output = self._apply(module, given)
        except Mismatch as mismatch:
            if mismatch.module is None:
                mismatch.module, mismatch.given = module, given
            raise
        except InvalidModel:  # An attribute that this release does not write.
            output = None
        output = self.outputs[module] = self.affordable(output)
        return output

    def affordable(self, activity: Activity) -> Activity:
        """Tables can double with each layer; one that has grown too large counts as unknown."""
        weight, pending = 0, [activity]
        while pending and weight <= _MAX_ENTRIES:
            each = pending.pop()
            weight += 1 + (len(each) if isinstance(each, tuple | list) else 0)
            if isinstance(each, tuple) and max(filter(None, each), default=0) >= 2**31:
                return None
            pending += (
                each if isinstance(each, list) else [each.shape] if isinstance(each, Open) else ()
            )
        self._budget -= weight
        return activity if weight <= _MAX_ENTRIES and self._budget > 0 else None

    def _apply(self, module: Module, given: Activity) -> Activity:
        rules = registry.of(module)
        if given is None or isinstance(given, Open):
            if self._assume_batch and rules.batch_input:
                given = settle(given, rules.batch_input(module))
            elif given and rules.output_shape:
                given.is_tensor = True
        if rules.flow:
            return rules.flow(module, given, self.run)
        if rules.output_shape and (dims := tensor(given)) is not None:
            return rules.output_shape(module, dims)
        return rules.batch_output(module) if self._assume_batch and rules.batch_output else None
