"""Population optimisers on whole-population arrays: `minimize`, or ask/tell by hand."""

from ._minimize import minimize
from ._optimizer import History, Optimizer
from .methods import METHODS, get_method
from .methods.bso import BSO
from .methods.coa import COA
from .methods.de import DE
from .methods.de_mpgwo import DEMPGWO
from .methods.depso import DEPSO
from .methods.fdo import FDO
from .methods.ga import GA
from .methods.hcobso import HCOBSO
from .methods.ibso import IBSO
from .methods.icoa import ICOA
from .methods.lpb import LPB
from .methods.pso import PSO

__all__ = [
    "BSO",
    "COA",
    "DE",
    "DEMPGWO",
    "DEPSO",
    "FDO",
    "GA",
    "HCOBSO",
    "IBSO",
    "ICOA",
    "LPB",
    "METHODS",
    "PSO",
    "History",
    "Optimizer",
    "get_method",
    "minimize",
]
