import pytest
from support.browser import link_of
from support.processes import PHONES, Programs


@pytest.fixture(scope="module")
def server(small_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    with Programs(folder) as programs:
        program = programs.fedkeys("serve", small_run, port=0, out=folder / "run", pause=0.5, **PHONES)
        program.link, program.folder = link_of(program), folder / "run"
        yield program
        program.terminate()
        program.wait()
        assert "Traceback" not in program.output
