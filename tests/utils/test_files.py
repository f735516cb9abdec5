import pytest

from operant._utils.files import atomic_path


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    target = tmp_path / "a.gif"
    with atomic_path(target) as draft:
        draft.write_text("whole")
        assert (draft.suffix, target.exists()) == (".gif", False)
    with pytest.raises(KeyboardInterrupt), atomic_path(target) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


def test_an_error_names_the_callers_path_and_never_the_draft(tmp_path):
    target, other = tmp_path / "missing" / "a.json", tmp_path / "other"
    with pytest.raises(FileNotFoundError) as caught, atomic_path(target) as draft:
        draft.write_text("")
    assert caught.value.filename == str(target)
    with pytest.raises(FileNotFoundError) as caught, atomic_path(target):
        other.read_text()
    assert caught.value.filename == str(other)


@pytest.mark.parametrize("follow", [False, True])
def test_a_link_is_followed_only_on_request(tmp_path, follow):
    link = tmp_path / "link"
    link.symlink_to(tmp_path / "real")
    with atomic_path(link, follow_symlinks=follow) as draft:
        draft.write_text("new")
    assert (link.read_text(), link.is_symlink()) == ("new", follow)
