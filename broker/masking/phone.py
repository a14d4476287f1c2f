"""A phone's side of one masked round.

Invariants:
- It shares its secrets with one neighbourhood, gives one set of masks, and reveals for one set of survivors.
  The same question again gets the same answer; any other gets a ProtocolError, which changes nothing.
- So it never gives up both kinds of share for one seat.
- It reveals whether or not its own report was accepted. That costs it nothing, and saves rounds with many late phones.
"""

import msgspec

from fedkeys.broker.masking import shamir
from fedkeys.broker.masking.graph import FEWEST_REPORTS, least_reports, least_shares
from fedkeys.broker.masking.keys import KeyPair, Mask, commitment, decrypt, encrypt, own_mask
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.masks import Neighbourhood, PublicKeys, Revealed, Shares, Survivors

# No sparse graph has neighbourhoods smaller than this.
_SURELY_EVERYONE = 127


class PhoneMasking(msgspec.Struct):
    keys: PublicKeys
    channel_secret: bytes
    pairing_secret: bytes
    own_secret: bytes
    neighbourhood: Neighbourhood | None = None
    channels: dict[int, bytes] = {}
    sent: Shares = {}
    held: dict[int, bytes] = {}
    """For each seat, a share of its own secret and then one of its pairing secret."""
    received: Shares | None = None
    survivors: Survivors | None = None

    @classmethod
    def start(cls) -> "PhoneMasking":
        """Draw new secrets from the operating system. They must serve for one assignment only."""
        channel, pairing, own = shamir.new_secret(), shamir.new_secret(), shamir.new_secret()
        return cls(PublicKeys(KeyPair(channel).public, KeyPair(pairing).public, commitment(own)), channel, pairing, own)

    def __repr__(self) -> str:
        return "PhoneMasking(...)"  # keeps secrets out of logs and tracebacks

    def share(self, neighbourhood: Neighbourhood) -> Shares:
        if self.neighbourhood is not None:
            _require(neighbourhood == self.neighbourhood, "a second neighbourhood")
            return self.sent
        me, keys = neighbourhood.seat, neighbourhood.keys
        _require(keys.get(me) == self.keys, "a neighbourhood without this phone")
        _require(len(keys) >= FEWEST_REPORTS, "too few neighbours")
        channel = KeyPair(self.channel_secret)
        self.channels = {seat: channel.agree(theirs.channel) for seat, theirs in keys.items() if seat != me}
        own = shamir.split(self.own_secret, keys, least_shares(len(keys)))
        pairing = shamir.split(self.pairing_secret, keys, least_shares(len(keys)))
        sealed = {seat: encrypt(key, me, seat, own[seat] + pairing[seat]) for seat, key in self.channels.items()}
        self.neighbourhood, self.sent, self.held = neighbourhood, sealed, {me: own[me] + pairing[me]}
        return self.sent

    def masks(self, shares: Shares, min_cohort: int = 0) -> list[Mask]:
        """Derive the phone's own mask, and one for each neighbour whose shares came."""
        if self.neighbourhood is None:
            raise ProtocolError(Refusal.MALFORMED, "shares before a neighbourhood")
        me, keys = self.neighbourhood.seat, self.neighbourhood.keys
        _require(self.received in (None, shares), "a second set of shares")
        _require(shares.keys() <= self.channels.keys(), "shares from a stranger")
        _require(len(shares) + 1 >= _least_seen(len(keys), min_cohort), "too few neighbours")
        opened = {seat: decrypt(self.channels[seat], seat, me, sealed) for seat, sealed in shares.items()}
        pairing = KeyPair(self.pairing_secret)
        masks = [own_mask(self.own_secret), *(pairing.mask(me, seat, keys[seat].pairing) for seat in opened)]
        self.received, self.held = shares, self.held | opened
        return masks

    def reveal(self, survivors: Survivors, min_cohort: int = 0) -> Revealed:
        if self.neighbourhood is None or self.received is None:
            raise ProtocolError(Refusal.MALFORMED, "survivors before shares")
        seats = set(survivors)
        _require(self.survivors in (None, survivors), "a second set of survivors")
        _require(seats <= self.held.keys(), "a survivor that sent no shares")
        promised = min_cohort if self.neighbourhood.seat in seats else 0
        _require(len(seats) >= _least_seen(len(self.neighbourhood.keys), promised), "too few survivors")
        self.survivors = survivors
        return {seat: both[:32] if seat in seats else both[32:] for seat, both in self.held.items()}


def _least_seen(holders: int, min_cohort: int) -> int:
    """Give the fewest phones that must be left of a neighbourhood. Only a small one is sure to be the whole round."""
    return max(least_reports(holders), min_cohort if holders < _SURELY_EVERYONE else 0)


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise ProtocolError(Refusal.MALFORMED, otherwise)
