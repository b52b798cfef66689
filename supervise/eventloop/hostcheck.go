package eventloop

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"curfew/internal/config"
	"curfew/internal/config/load"
	"curfew/internal/envfile"
	"curfew/internal/logs"
	"curfew/internal/procfs"
	"curfew/internal/shell"
	"curfew/internal/spawn"
)

// HostChecker checks what the children of a config need of this host, and starts none of them.
type HostChecker struct {
	Builder     load.EnvironmentBuilder
	SharedError error // Of the top-level env files.
	SkipsUsers  bool

	sharedEnv *envfile.Environment
	users     map[string]*spawn.User
	results   map[[3]string]error // By the arguments of checkOnce.
}

// NewHostChecker reads the top-level env files.
func NewHostChecker(builder load.EnvironmentBuilder) *HostChecker {
	h := &HostChecker{Builder: builder, users: map[string]*spawn.User{}, results: map[[3]string]error{}}
	h.sharedEnv, h.SharedError = h.Builder.BuildShared(nil)
	return h
}

func (h *HostChecker) checkOnce(key [3]string, check func() error) error {
	if _, isCached := h.results[key]; !isCached {
		h.results[key] = check()
	}
	return h.results[key]
}

// CheckChild checks the child's environment, user, log files and directory, and the programs of commands.
func (h *HostChecker) CheckChild(c *config.Child, commands ...[]string) error {
	env := h.sharedEnv.NewOverlay()
	var errs []error
	if c.User != "" && !h.SkipsUsers {
		errs = append(errs, h.checkOnce([3]string{"", c.User}, func() (err error) {
			h.users[c.User], err = spawn.LookupUser(c.User)
			return err
		}))
	}
	if user := h.users[c.User]; user != nil && !c.KeepsUserVariables {
		load.SetUserVariables(env, user)
	}
	errs = append(errs, h.Builder.AddChildVariables(env, c))
	for _, file := range slices.Compact(slices.Clone(c.LogFiles[:])) {
		if file.Path != "" {
			errs = append(errs, logs.CheckFile(file.Path))
		}
	}
	if c.Dir != "" && procfs.GetFileType(c.Dir) != syscall.S_IFDIR {
		return errors.Join(append(errs, fmt.Errorf("dir %q is not a directory on this host", c.Dir))...)
	}
	spec := spawn.Spec{Dir: c.Dir}
	searchPath, hasPath := env.Lookup("PATH")
	if hasPath {
		spec.Env = []string{"PATH=" + searchPath}
	}
	for _, args := range commands {
		if program := shell.FindRequiredProgram(args); program != "" {
			spec.Args = []string{program}
			errs = append(errs, h.checkOnce([3]string{program, c.Dir, searchPath}, spec.Check))
		}
	}
	return errors.Join(errs...)
}
