"""Recorded availability, and the sessions of the built-in rhythm."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.exports import saved

from fedkeys.device_sim.fleet.availability import DAY, HOUR, Diurnal
from fedkeys.device_sim.fleet.traces import load_traces
from fedkeys.errors import InputError


def sessions(availability, phone, until):
    found, after = [], 0
    while (session := availability.next_session(phone, after)) and session.start < until:
        assert session.end > after
        found.append(session)
        after = session.end
    return found


def test_a_dirty_recording_is_cleaned_and_repeats():
    flapping, nonsense = [[300, 400], [100, 200], [201, 201], [202, 350]], [[900, 800], [-2e8, 50], [None, 5]]
    traces = load_traces(saved("t.json", json.dumps({"a": flapping + nonsense, "b": []})), 0)
    assert (len(traces.recorded), traces.mean_share) == (2, 300 / DAY / 2) and traces.note.startswith("4 of")
    replayed = [sessions(traces, phone, 2 * DAY) for phone in (0, 1, 100_000, 100_001)]
    assert sorted(replayed[:2]) == [[], [(100, 400), (DAY + 100, DAY + 400)]]
    assert replayed[:2] == replayed[2:]


@pytest.mark.parametrize(
    "table",
    [
        "phone,start,end\na,79200,108000\n",
        "a,79200,108000\n",
        "```csv\nphone,start,end\na,79200,108000\n```\n",
        'phone,start,end\na,"79,200","108,000.0"\nTotal,79200,108000\n',
        "phone;start;end\na;79\xa0200;108\xa0000\n",
        "phone,start,end\na,45364.9166666667,45365.25\n",
        "Our trace\nEnd (s);Device ID;Start (s)\n\n108000,0;a;79200,0\n",
        "phone,start,end\na,1710367200,1710396000\n",
        "phone\tstart\tend\na\t2024-03-13T22:00:00Z\t2024-03-14 06:00\n",
        "phone,start,end\na,3/13/2024 10:00 PM,3/14/2024 6:00 AM\n",
        "phone,start,end\na,13 March 2024 22:00,14 March 2024 06:00\n",
    ],
)
def test_csv_in_seconds_or_dates_keeps_the_time_of_day(table):
    traces = load_traces(saved("t.csv", table), 0)
    assert (len(traces.recorded), sessions(traces, 0, 3 * DAY)) == (1, [(22 * HOUR, 30 * HOUR), (70 * HOUR, 78 * HOUR)])


@settings(max_examples=30)
@given(st.sets(st.integers(0, 23), min_size=1), st.integers(0, 500))
def test_a_phone_is_there_exactly_in_its_recorded_hours(hours, hour):
    trace = {"a": [[each * HOUR, (each + 1) * HOUR] for each in hours]}
    session = load_traces(saved("t.json", json.dumps(trace)), 0).next_session(7, (hour + 0.5) * HOUR)
    assert (session.start <= (hour + 0.5) * HOUR < session.end) == (hour % 24 in hours)
    assert session.end == math.inf if len(hours) == 24 else session.end / HOUR % 24 not in hours


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ('phone,start,end\na,"3,600","7,200"\n', "thousands or a fraction"),
        ('{"a": [[5, 5]]}', "ever available"),
        ('{"a": [1, 2]}', r"list of \[start, end\]"),
        ("phone,start,end\n,1,2\n,3,4\n", "line 2, the phone has no name"),
        ("phone,start,end\na,1,2\n ,3,4\n", "line 3, the phone has no name"),
        ("who,what\na,b\n", "phone, start and end"),
        ("phone,start,end\na,soon,5\n", "line 2, 'soon'"),
        ("phone,start,end\na,01/02/2024 10:00,02/02/2024 11:00\n", "day or the month first"),
    ],
)
def test_a_wrong_file_says_why(content, cause):
    with pytest.raises(InputError, match=cause):
        load_traces(saved("trace", content), 0)


def test_the_built_in_sessions_start_in_the_evening_and_the_late_ones_last():
    rhythm = Diurnal(0)
    found = [(phone, session) for phone in range(400) for session in sessions(rhythm, phone, 7 * DAY)]
    hours = np.array([(session.start / HOUR + rhythm.time_zone(phone)) % 24 // 4 for phone, session in found])
    lengths = np.array([session.end - session.start for _, session in found])
    assert np.sum(hours == 5) > 2 * np.sum(hours == 1)
    assert lengths[hours == 0].mean() > 2 * lengths[hours == 3].mean()
    assert all(rhythm.next_session(phone, session.end - 1e-3).end == session.end for phone, session in found)


def test_the_note_says_how_many_intervals_were_dropped_and_why():
    assert load_traces(saved("t.csv", "a,10,20\n"), 0).note == ""
    assert load_traces(saved("t.csv", "a,10,20\na,30,40\na,9,9\nb,9,5\nb,,7\nb,-9,-5\n"), 0).note == (
        "4 of 6 intervals in t.csv were dropped: 1 with no start or no end, 2 with an end that isn't after the start, "
        "1 outside the days that the rest cover."
    )


@pytest.mark.parametrize("comment", ["# May\n", "/* May */ ", "traces = "])
def test_json_after_a_comment_is_damaged_json(comment):
    with pytest.raises(InputError, match=r"JSON is damaged .* line 1"):
        load_traces(saved("trace", comment + '{"a": [[1, 2]], "b": [[3, 4]]}'), 0)
