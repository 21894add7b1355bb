"""With this folder on the path, `import cupy` gives the test double."""

from tests.execute.cuda.double.modules import install

install()
