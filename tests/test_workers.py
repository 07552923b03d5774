import os
import signal
import subprocess
import sys
import time

import joblib
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

import plinucb as pl

POLICIES = {"IND": pl.IndLinUCB(), "P": pl.PLinUCB()}


def test_a_dask_cluster_gives_one_workers_results_even_if_a_worker_is_killed(tmp_path):
    marker, cube = tmp_path / "killed", pl.hypercube(5)

    def arms_that_kill_once(t, context, rng):
        if t == 50 and not marker.exists():
            marker.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return cube

    problems = pl.random_problems(24, values=(0, 1, 2), arrivals="uniform")
    problems[13] = pl.random_problems(1, arms=arms_that_kill_once)[0]
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        spread = pl.simulate(problems, POLICIES, 2000, 2, workers=-1)
    assert int(marker.read_text()) != os.getpid()
    alone = pl.simulate(problems, POLICIES, 2000, 2)
    for label in POLICIES:
        assert_array_equal(spread.regret_curves[label], alone.regret_curves[label])
        assert_array_equal(spread.split_round[label], alone.split_round[label])


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_stops_a_run_that_would_take_hours(workers):
    script = f"""
import signal, plinucb as pl
signal.signal(signal.SIGINT, signal.default_int_handler)
call = pl.random_problems(2), {{"it": pl.IndLinUCB()}}
pl.simulate(*call, 10, 1, workers={workers})
print(flush=True)
pl.simulate(*call, 10**11, 1, workers={workers})
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        process.stdout.readline()
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        try:
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


INTERRUPTED = """
import signal, plinucb as pl
problems, policy, arms = pl.random_problems(1), pl.IndLinUCB(), pl.hypercube(5)

def work(runs):
    for _ in range(runs):
        pl.simulate(problems, {"it": policy}, 3000, 2, progress=False)
        agent = policy.start(11, 5)
        for _ in range(50):
            agent.update(0, arms[agent.select(0, arms)], 1.0)

work(1)
signal.signal(signal.SIGALRM, signal.default_int_handler)
for microseconds in range(100, 1500):
    try:
        signal.setitimer(signal.ITIMER_REAL, microseconds / 1e6, 0.1)
        work(10**6)
    except KeyboardInterrupt:
        signal.setitimer(signal.ITIMER_REAL, 0)
"""


def test_ctrl_c_at_any_moment_is_an_exception_and_no_crash():
    assert subprocess.run([sys.executable, "-c", INTERRUPTED], timeout=200).returncode == 0
