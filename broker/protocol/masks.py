"""What travels in a masked round. Phones know each other only by seat, a number that lasts for one round."""

from typing import Annotated

import msgspec
from msgspec import Meta

from fedkeys.broker.protocol import limits

MAX_SEATS = 512
"""The largest neighbourhood. It fits one message, and is more than the largest cohort needs."""
_FEW = Meta(max_length=MAX_SEATS)

Seat = Annotated[int, Meta(ge=0, lt=limits.PHONES)]
Bytes32 = Annotated[bytes, Meta(min_length=32, max_length=32)]
# A nonce, two shares and a tag.
Sealed = Annotated[bytes, Meta(min_length=92, max_length=92)]


class PublicKeys(msgspec.Struct, frozen=True):
    channel: Bytes32
    """Encrypts shares. Its secret never leaves the phone."""
    pairing: Bytes32
    """Agrees on a mask with each neighbour. Its secret is recovered if the phone's report isn't accepted."""
    commitment: Bytes32
    """Identifies the secret behind the phone's own mask, which is recovered if its report is accepted."""


class Neighbourhood(msgspec.Struct, frozen=True):
    """Tells a phone its seat and its neighbours' keys. It works the thresholds out from their number."""

    seat: Seat
    keys: Annotated[dict[Seat, PublicKeys], _FEW]
    """The phone's own among them."""


Shares = Annotated[dict[Seat, Sealed], _FEW]
"""By receiver on the way up, and by sender on the way down."""

Survivors = Annotated[list[Seat], _FEW]
"""Those in the phone's neighbourhood whose reports are in the sum."""

Revealed = Annotated[dict[Seat, Bytes32], _FEW]
"""A share for each seat: of a survivor's own secret, and of anyone else's pairing secret."""
