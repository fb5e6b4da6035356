import ctypes
from unittest import mock

import rszoo


def test_only_the_command_line_changes_the_allocator(backbone, tints, tmp_path, cli, monkeypatch):
    libc, load = mock.Mock(), ctypes.CDLL
    monkeypatch.setattr(ctypes, "CDLL", lambda name, *a, **k: load(name, *a, **k) if name else libc)
    monkeypatch.setattr("platform.libc_ver", lambda: ("glibc", "2"))
    assert cli("train", backbone, "--data", tints, "--epochs", 1, "--out", tmp_path / "a").code == 0
    assert libc.mallopt.called
    libc.reset_mock()
    rszoo.train(backbone, tints, tmp_path / "b", epochs=1)
    assert not libc.mallopt.called
