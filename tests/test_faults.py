"""Real processes that are killed, and two workers on loopback."""

import json
import os
import random
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

from captioner.storage.run import Run, is_run

pytestmark = pytest.mark.slow

TINY = "--hidden-size 16 --layers 1 --ff-size 16 --batch-size 25 --patience 0"
REPORT_WEIGHTS = """
import json, sys, captioner
from captioner.storage.run import arrays_digest
options = dict(hidden_size=16, layers=1, ff_size=16, batch_size=25, patience=0) | json.loads(sys.argv[3])
try:
    print(arrays_digest(captioner.train(sys.argv[1], sys.argv[2], resume=True, **options).weights))
except captioner.CaptionerError as error:
    print(error, flush=True)
    sys.exit(1)
"""
TWO_DEVICES = """
import tensorflow as tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
mirrored = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
import captioner.training.distribution
captioner.training.distribution.find_strategy = lambda: mirrored
"""


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def saved_epochs(folder):
    return len(json.loads((folder / "run.json").read_text())["history"]) if is_run(folder) else 0


def test_training_killed_twenty_times_ends_as_an_unbroken_run(store, tmp_path):
    def start(folder):
        flags = f"{TINY} --epochs 80 --self-critical-epochs 10 --resume".split()
        command = [sys.executable, "-m", "captioner", "train", store, "-o", folder, *flags]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    assert start(tmp_path / "unbroken").wait() == 0
    rng, folder = random.Random(0), tmp_path / "killed"
    for kill in range(20):
        before, process = saved_epochs(folder), start(folder)
        if kill % 4:  # the other kills come while it starts up
            wait_for(lambda: saved_epochs(folder) > before or process.poll() is not None)  # noqa: B023
        time.sleep(rng.uniform(0, 0.5 if kill % 4 else 3))
        process.kill()
        process.wait()
        assert not (folder / "run.json").exists() or len(Run.open(folder).history) >= before
    assert start(folder).wait() == 0
    killed, unbroken = Run.open(folder), Run.open(tmp_path / "unbroken")
    assert [(e.loss, e.reward) for e in killed.history] == [(e.loss, e.reward) for e in unbroken.history]
    np.testing.assert_equal(killed.weights, unbroken.weights)


@pytest.fixture
def start_workers(store):
    started = []

    def start(folders, setup="", **options):
        """One process a folder: a cluster, if there are several."""
        addresses = []
        for _ in folders:
            with socket.create_server(("127.0.0.1", 0)) as free:
                addresses.append(f"127.0.0.1:{free.getsockname()[1]}")
        for index, folder in enumerate(folders):
            config = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": str(index)}}
            env = {"CAPTIONER_PRECISION": "float32"} | (
                {"TF_CONFIG": json.dumps(config)} if folders[1:] else {}
            )
            command = [sys.executable, "-c", setup + REPORT_WEIGHTS, store, folder, json.dumps(options)]
            started.append(subprocess.Popen(command, env=os.environ | env, stdout=subprocess.PIPE))
        return started[-len(folders) :]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def finish(workers):
    digests = [worker.communicate(timeout=240)[0] for worker in workers]
    assert [worker.returncode for worker in workers] == [0] * len(workers)
    return digests


def test_two_workers_or_devices_train_as_one_and_only_the_chief_writes(start_workers, tmp_path):
    options = dict(epochs=3, dropout=0.0, feature_dropout=0.0, feature_mixing=0.0)
    first, second = finish(start_workers([tmp_path / "chief", tmp_path / "other"], **options))
    finish(start_workers([tmp_path / "alone"], **options))
    finish(start_workers([tmp_path / "mirrored"], TWO_DEVICES, **options))
    assert first == second
    assert not (tmp_path / "other").exists()
    runs = (Run.open(tmp_path / name) for name in ("alone", "chief", "mirrored"))
    one, *others = ([(epoch.loss, epoch.val_loss) for epoch in run.history] for run in runs)
    np.testing.assert_allclose(others, [one, one], rtol=1e-3)


def test_a_job_that_lost_a_worker_resumes(start_workers, tmp_path):
    options = dict(epochs=30, self_critical_epochs=1)
    workers = start_workers([tmp_path] * 2, **options)
    wait_for(lambda: saved_epochs(tmp_path) >= 2)
    workers[1].kill()
    assert b"A worker was lost" in workers[0].communicate(timeout=240)[0]
    for worker in start_workers([tmp_path, tmp_path.with_name("elsewhere")], **options):
        assert b"resume from different epochs" in worker.communicate(timeout=240)[0]
    earlier = Run.open(tmp_path).history
    first, second = finish(start_workers([tmp_path] * 2, **options))
    history = Run.open(tmp_path).history
    assert (first, history[: len(earlier)]) == (second, earlier)
    assert len(earlier) < len(history) == 31
