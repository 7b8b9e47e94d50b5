import sys

import pytest
import torch

from tests import harness


@pytest.mark.skipif(torch.cuda.is_available(), reason="the CUDA tests run on the real GPU")
def test_the_cuda_tests_pass_on_a_pretend_gpu(tmp_path):
    """In a process of their own, since the device cannot be taken away again."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.engine.pretend_gpu", "tests/engine/test_cuda.py"]
    command += ["-k", "not real_gpu"]
    output = harness.Process(command, tmp_path / "log", cwd=harness.REPOSITORY).ends_with(0)
    assert " passed" in output
    assert "skipped" not in output
