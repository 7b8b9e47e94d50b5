from tests.data.conftest import grey, labels, npz, save  # noqa: F401
