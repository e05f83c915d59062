from fa_ci.sources import trees


def test_a_copy_holds_edits_and_no_way_back_to_the_original(project, tmp_path):
    (tmp_path / "outside.txt").write_text("outside")
    project.commit({".gitignore": "ignored\n", "kept.py": "", "deleted.py": ""})
    project.write(
        {"new.py": "", "ignored/file": "", "env/pyvenv.cfg": "", "out/result.json": "", "out/report.html": ""}
    )
    (project.root / "deleted.py").unlink()
    (project.root / "inner").symlink_to(project.root / "kept.py")
    (project.root / "outer").symlink_to(tmp_path / "outside.txt")
    trees.copy(project.root, trees.source_files(project.root), tmp_path / "copy")
    copied = {path.name: path.resolve() for path in (tmp_path / "copy").iterdir()}
    assert set(copied) == {".gitignore", "kept.py", "new.py", "inner", "outer"}
    assert all(path.is_relative_to(tmp_path / "copy") for path in copied.values())
