"""The README's first command."""

from sandbox import look


def test_the_first_look_installs_nothing_and_gives_east_its_own_copy(capfd, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert look.main() == 0
    printed = capfd.readouterr().out
    assert "west 4, east 2" in printed
    rendered = printed.partition("render --cluster east")[2]
    assert all(text in rendered for text in ("shop/web:2.3", "replicas: 2", "nodePort: 30081"))
    assert not list(tmp_path.iterdir())
