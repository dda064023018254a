from collections import defaultdict

import jax
from hypothesis import given
from hypothesis import strategies as st

from d2tjax.runtime.devices import Devices
from d2tjax.runtime.scheduling import Job, schedule


@given(
    st.lists(st.integers(1, 70), max_size=60),
    st.sampled_from([1, 20]),
    st.sampled_from([1, 5, 85]),
    st.sampled_from([1, 3, 32, 500]),
    st.sampled_from([1, 3]),
    st.booleans(),
)
def test_every_job_is_in_one_call_that_holds_it(
    lengths, samples, hypotheses, batch_size, count, is_heavy
):
    devices = Devices(jax.devices("cpu")[:count])
    calls, places, workers = schedule(
        lengths, samples, hypotheses, batch_size, devices, is_heavy=is_heavy
    )
    jobs = sorted(job for call in calls for job in call.jobs)
    assert jobs == [Job(index, n) for index in range(len(lengths)) for n in range(samples)]
    rows_by_width = defaultdict(set)
    for call in calls:
        assert 0 < len(call.jobs) <= call.rows
        assert call.rows % count == 0
        assert all(lengths[job.example] <= call.width for job in call.jobs)
        rows_by_width[call.width].add(call.rows)
    assert all(len(rows) == 1 for rows in rows_by_width.values())
    if count == 1:
        assert places * (1 if is_heavy else workers) <= batch_size
