"""The roster's counts and index say what a pass over all its members would."""

from collections import Counter

import msgspec
from hypothesis import given
from hypothesis import strategies as st
from support.federation import Federation

from fedkeys.broker.protocol.messages import CheckIn
from fedkeys.broker.protocol.progress import Standing
from fedkeys.coordinator.roster import Roster

NAMES = ["phone-9999", "phone-10000", "b", "a", "phone-0001"]
INVITE = Federation("a").open_round().work["a"].invite
names, connections = st.sampled_from(NAMES), st.sampled_from(["one", "two"])
check_ins = st.builds(CheckIn, connections, once=st.booleans(), min_cohort=st.sampled_from([0, 0, 2, 4]))
changes = st.one_of(
    st.tuples(st.just("check_in"), st.tuples(names, check_ins), st.fixed_dictionaries({"unable": st.booleans()})),
    st.tuples(st.just("leave"), st.tuples(names, connections), st.just({})),
    st.tuples(st.just("heard_from"), st.tuples(names), st.just({})),
    st.tuples(st.just("count_invitation"), st.tuples(names, st.just(INVITE.work)), st.just({})),
    st.tuples(st.just("count_report"), st.tuples(names, st.just(INVITE)), st.just({})),
    st.tuples(st.just("forget_connections"), st.just(()), st.just({})),
    st.tuples(
        st.just("update"),
        st.tuples(names),
        st.fixed_dictionaries(
            {}, optional={"silent": st.booleans(), "diverged": st.booleans(), "standing": st.sampled_from(Standing)}
        ),
    ),
)


def assert_agrees_with_a_scan(roster, members, busy):
    present = {name: each for name, each in sorted(members.items()) if each.connection and not each.silent}
    free = [each.as_candidate(name) for name, each in present.items() if not each.unable and name not in busy]
    assert list(roster.members.items()) == list(members.items())
    assert roster.candidates(busy) == free
    assert roster.online == len(present)
    assert roster.unable == sum(each.unable for each in members.values())
    assert roster.standings == Counter(map(roster.standing, members))
    assert roster.largest_demand == max((each.min_cohort for each in present.values()), default=0)
    assert roster.divergence_is_shared == (sum(each.diverged for each in members.values()) >= min(2, len(members)))
    groups = ([each for each in free if members[each.phone].min_cohort <= size] for size in range(4))
    assert roster.willing(free, 3) == max((group for size, group in enumerate(groups) if len(group) >= size), key=len)


@given(st.lists(changes, min_size=10, max_size=60), st.sets(names))
def test_the_index_agrees_with_a_scan_and_the_changed_rows_rebuild_it(changes, busy):
    roster, journal = Roster(), []
    for method, arguments, keywords in changes:
        if method.startswith("count") and arguments[0] not in roster.members:
            continue
        getattr(roster, method)(*arguments, **keywords)
        assert_agrees_with_a_scan(roster, roster.members, busy)
        if method == "forget_connections":
            assert not any(each.connection for each in roster.members.values())
        journal += roster.rows(changed_only=True)
        roster.changed.clear()
    restored = Roster()
    restored.restore(msgspec.msgpack.decode(msgspec.msgpack.encode(journal)))
    assert_agrees_with_a_scan(restored, roster.members, busy)
    assert not restored.changed


def test_a_repeated_check_in_leaves_nothing_to_store():
    federation = Federation("ab").open_round()
    roster = federation.coordinator.state.roster
    roster.changed.clear()
    federation.phone_does("a", federation.phones["a"].check_in(federation.now))
    federation.vanish("b")
    federation.settle()
    assert list(roster.changed) == ["b"]
