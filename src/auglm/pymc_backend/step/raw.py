"""Between the standardised values that NUTS moves for the group effects of `to_pymc()`, and the raw effects."""

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors

from auglm.families.links import Tensor
from auglm.pymc_backend.effects import Standardised
from auglm.pymc_backend.graphs import Point
from auglm.pymc_backend.step.graphs import Expression, in_values


def raw_view(model: pm.Model) -> pm.Model:
    """The same variables, data and value variables, but the value of raw effects is those effects themselves.

    The step reads this view, in which they have a plain Normal prior. PyMC's own copies would share none of these.
    """
    view = object.__new__(pm.Model)
    transforms = {rv: None if isinstance(t, Standardised) else t for rv, t in model.rvs_to_transforms.items()}
    vars(view).update(vars(model), rvs_to_transforms=transforms)
    return view


class Conversion:
    """From a point of the model to one of its `raw_view`, or back, for those of `rvs` that differ between the two."""

    def __init__(self, model: pm.Model, rvs: list[Tensor], to_raw: bool, many: bool) -> None:
        """With `many`, points lie along a first axis, and Python is fast enough. Otherwise it is compiled."""
        rvs = [rv for rv in rvs if isinstance(model.rvs_to_transforms[rv], Standardised)]
        self.names = [model.rvs_to_values[rv].name for rv in rvs]
        if not rvs:
            return
        standardised = [model.rvs_to_transforms[rv].forward(rv, *rv.owner.inputs) for rv in rvs]
        outputs = in_values(model, rvs) if to_raw else in_values(raw_view(model), standardised)
        used = set(ancestors(outputs))
        self.inputs = {value.name: value for value in model.value_vars if value in used}
        if many:
            batched = {x: pt.tensor(dtype=x.dtype, shape=(None, *x.type.shape)) for x in self.inputs.values()}
            outputs, self.inputs = (
                vectorize_graph(outputs, batched),
                dict(zip(self.inputs, batched.values(), strict=True)),
            )
        self.expression = Expression(outputs, set() if many else set(self.inputs.values()))

    def __call__(self, point: Point) -> Point:
        if not self.names:
            return point
        values = {x: x.get_value(borrow=True) for x in self.expression.inputs if hasattr(x, "get_value")}
        values |= {x: point[name] for name, x in self.inputs.items()}
        return point | dict(zip(self.names, self.expression(values), strict=True))
