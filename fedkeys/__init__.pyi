# The public names, for type checkers and for `__init__.py`, which loads each on first use.
from .algorithms.interface import Algorithm as Algorithm
from .algorithms.interface import Candidate as Candidate
from .algorithms.interface import Contribution as Contribution
from .algorithms.interface import LocalResult as LocalResult
from .algorithms.interface import LocalTask as LocalTask
from .algorithms.interface import RoundResult as RoundResult
from .algorithms.interface import Update as Update
from .api import load_texts as load_texts
from .api import simulate as simulate
from .api import sweep as sweep
from .broker.protocol.progress import RoundRecord as RoundRecord
from .broker.protocol.work import LocalWork as LocalWork
from .config import Config as Config
from .config.parts import Messages as Messages
from .device_sim.fleet.hardware import Hardware as Hardware
from .errors import InputError as InputError
from .errors import RunError as RunError
from .keyboard import Keyboard as Keyboard
from .models.symbols import SYMBOLS as SYMBOLS
from .recording.measures import Snapshot as Snapshot
from .recording.summary import Summary as Summary
from .tasks.interface import Task as Task

__version__: str
