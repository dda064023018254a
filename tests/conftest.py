import os
import shutil
import tempfile

import hypothesis
import pytest

# Set before JAX loads, and inherited by the commands that tests start.
os.environ["JAX_NUM_CPU_DEVICES"] = "8"
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60)
hypothesis.settings.load_profile("quick")


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        cache = os.environ["D2TJAX_CACHE"] = tempfile.mkdtemp(prefix="d2tjax-tests-")
        config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))
    from d2tjax.runtime import process

    process.configure()


@pytest.fixture(scope="session")
def cafes(tmp_path_factory):
    from d2tjax.data import synthetic

    path = tmp_path_factory.mktemp("data") / "cafes.csv"
    synthetic.write(path, 600)
    return path


@pytest.fixture(scope="session")
def trained(cafes, tmp_path_factory):
    """A small pointer-generator that has learned the synthetic corpus."""
    import d2tjax
    from tests.helpers import TINY

    settings = TINY | {"train.steps": None, "train.min_steps": 500, "train.learning_rate": 0.01}
    return d2tjax.train(data=cafes, out=tmp_path_factory.mktemp("run"), overrides=settings)
