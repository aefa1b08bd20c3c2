import os
import stat

import pytest

from neuroevo.files import replacing


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_a_replaced_file_keeps_its_mode_even_while_it_is_written(tmp_path, mode):
    path = tmp_path / "model.npz"
    path.write_text("older")
    path.chmod(mode)
    with replacing(path) as file:
        file.write(b"newer")
        assert [stat.S_IMODE(each.stat().st_mode) for each in tmp_path.iterdir()] == [mode, mode]
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("newer", mode)


def test_a_new_file_has_the_usual_mode(tmp_path):
    (tmp_path / "usual").write_text("")
    with replacing(tmp_path / "new"):
        pass
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_a_save_clears_what_a_killed_one_left_but_not_one_under_way(tmp_path):
    path = tmp_path / "model[1].npz"
    left, others = tmp_path / ".model[1].npz.0123abcd.partial", tmp_path / ".model[1].npz.mine.partial"
    for each in (left, others):
        each.touch()
        os.utime(each, (0, 0))
    with replacing(path) as slow:
        with replacing(path):
            pass
        slow.write(b"last")
    assert set(tmp_path.iterdir()) == {path, others} and path.read_text() == "last"
