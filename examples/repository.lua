-- Makes a Git repository with libgit2, whose options start from initialiser macros.
local cb = require "callbridge"

local git = cb.load("git2", { header = "git2.h" })
git.git_libgit2_init()
git:declare [[
  int git_repository_init_ext(out git_repository **, const char *, git_repository_init_options *);
  int git_status_list_new(out git_status_list **, git_repository *, const git_status_options *);
]]

local c = cb.load("c", { header = { "stdlib.h", "ftw.h" }, defines = { "_GNU_SOURCE" } })
local folder = cb.string(c.mkdtemp(c:new("char[]", "/tmp/repository-XXXXXX")))

local options = git.git_repository_init_options(git.GIT_REPOSITORY_INIT_OPTIONS_INIT)
options.initial_head = "trunk"
local status, repository = git.git_repository_init_ext(folder, options)
print("status " .. status .. " with options of version " .. options.version)
print(io.lines(folder .. "/.git/HEAD")())

local notes = assert(io.open(folder .. "/notes.txt", "w"))
notes:write("hello\n")
notes:close()
options = git.git_status_options(git.GIT_STATUS_OPTIONS_INIT)
options.flags = git.GIT_STATUS_OPT_INCLUDE_UNTRACKED
local _, changes = git.git_status_list_new(repository, options)
print("untracked: " .. cb.string(git.git_status_byindex(changes, 0).index_to_workdir.new_file.path))
git.git_status_list_free(changes)
git.git_repository_free(repository)

c.nftw(folder, function(path) return os.remove(cb.string(path)) and 0 or 1 end, 8, c.FTW_DEPTH + c.FTW_PHYS)
