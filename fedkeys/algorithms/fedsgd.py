"""FedSGD: FedAvg in which each phone takes one step, on all its text. The mean change is then the cohort's gradient.

It is the baseline of McMahan et al., "Communication-Efficient Learning of Deep Networks from Decentralized Data", 2017.
"""

from fedkeys.algorithms import fedavg
from fedkeys.algorithms.interface import Algorithm

ALGORITHM = Algorithm(client_update=fedavg.client_update, defaults={"epochs": 1, "batch_size": "all"})
