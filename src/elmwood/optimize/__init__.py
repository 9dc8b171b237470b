"""Population optimisers on whole-population arrays: `minimize`, or ask/tell by hand."""

from elmwood.optimize.driver import minimize
from elmwood.optimize.methods import METHODS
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
from elmwood.optimize.optimizer import History, Optimizer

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
    "minimize",
]
