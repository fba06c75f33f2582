"""Makes a Git repository with libgit2, whose options start from initialiser macros."""

import tempfile
from pathlib import Path

import callbridge as cb

git = cb.load("git2", header="git2.h")
git.git_libgit2_init()
git.declare("""
    int git_repository_init_ext(out git_repository **, const char *, git_repository_init_options *);
    int git_status_list_new(out git_status_list **, git_repository *, const git_status_options *);
""")

with tempfile.TemporaryDirectory() as folder:
    options = git.git_repository_init_options(git.GIT_REPOSITORY_INIT_OPTIONS_INIT)
    options.initial_head = "trunk"
    status, repository = git.git_repository_init_ext(folder, options)
    print("status", status, "with options of version", options.version)
    print(Path(folder, ".git/HEAD").read_text().strip())

    Path(folder, "notes.txt").write_text("hello\n")
    options = git.git_status_options(git.GIT_STATUS_OPTIONS_INIT)
    options.flags = git.GIT_STATUS_OPT_INCLUDE_UNTRACKED
    _, changes = git.git_status_list_new(repository, options)
    print("untracked:", cb.string(git.git_status_byindex(changes, 0).index_to_workdir.new_file.path))
    git.git_status_list_free(changes)
    git.git_repository_free(repository)
