"""The optimisation methods, one in each file.

In their formulas g is the best point so far, u the share of the budget spent, U uniform on (0, 1)
and Z standard normal. The box is the unit cube, so its width is 1.
"""

from collections.abc import Mapping
from types import MappingProxyType

from elmwood.optimize.methods.bso import BSO
from elmwood.optimize.methods.coa import COA
from elmwood.optimize.methods.de import DE
from elmwood.optimize.methods.de_mpgwo import DEMPGWO
from elmwood.optimize.methods.depso import DEPSO
from elmwood.optimize.methods.fdo import FDO
from elmwood.optimize.methods.ga import GA
from elmwood.optimize.methods.hcobso import HCOBSO
from elmwood.optimize.methods.ibso import IBSO
from elmwood.optimize.methods.icoa import ICOA
from elmwood.optimize.methods.lpb import LPB
from elmwood.optimize.methods.pso import PSO
from elmwood.optimize.optimizer import Optimizer

METHODS: Mapping[str, type[Optimizer]] = MappingProxyType(
    {
        "hcobso": HCOBSO,
        "coa": COA,
        "icoa": ICOA,
        "bso": BSO,
        "ibso": IBSO,
        "pso": PSO,
        "ga": GA,
        "de": DE,
        "depso": DEPSO,
        "lpb": LPB,
        "fdo": FDO,
        "de-mpgwo": DEMPGWO,
    }
)


def get_method(method: str | type[Optimizer], *, argument: str = "method") -> type[Optimizer]:
    """Return the class that `method` names, or `method` itself if it is such a class.

    `argument` is the caller's name for `method`, for the error message.
    """
    if isinstance(method, type) and issubclass(method, Optimizer):
        return method
    if isinstance(method, str) and method.lower() in METHODS:
        return METHODS[method.lower()]
    raise ValueError(
        f"{argument}={method!r} is unknown; choose one of {', '.join(map(repr, METHODS))}, "
        "or pass a subclass of Optimizer."
    )
