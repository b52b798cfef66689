package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"curfew/internal/config"
	"curfew/internal/config/load"
	"curfew/internal/control"
	"curfew/internal/goruntime"
	"curfew/internal/humanize"
	"curfew/internal/procfs"
	"curfew/supervise/eventloop"
)

// This file finds the config, and the running curfew, that a command line means.

var (
	defaultConfigs = []string{"curfew.toml", "Procfile.dev", "Procfile"}
	// supervisordConfigs are where supervisord looks, in its order.
	supervisordConfigs = []string{"supervisord.conf", "etc/supervisord.conf", "/etc/supervisord.conf", "/etc/supervisor/supervisord.conf"}
)

// loadConfig reads the config that the command line names or implies.
func (in *invocation) loadConfig() (cfg *config.Config, err error) {
	if in.subcommand == "run" && len(in.command) == 0 {
		return nil, errors.New("usage: curfew run [-c PATH] [--as NAME] -- COMMAND [ARG...]")
	}
	if in.path == "" && ((len(in.command) == 0 && !in.idle) || in.subcommand == "drill" || in.subcommand == "run") {
		if err := in.findConfig(); err != nil {
			return nil, err
		}
	}
	if in.path == "" && in.hasSelection() {
		return nil, errors.New("--only chooses among a config's children, as do --except, -m, -p, --can-die and --auto-restart; name the config with -c")
	}
	if err := in.detectPlatform(); err != nil {
		return nil, err
	}
	request, err := in.buildLoadRequest(goruntime.Environ())
	switch {
	case err != nil:
	case in.subcommand == "run":
		cfg, err = load.LoadOneOff(request, in.runAs)
	default:
		cfg, err = load.Load(request)
	}
	if err != nil {
		return nil, err
	}
	cfg.Warnings = append(cfg.Warnings, listVariableWarnings(request.Environ)...)
	return cfg, nil
}

// newConfigLoader returns the function that reads the files of cfg again.
func (in *invocation) newConfigLoader(cfg *config.Config) func() (*config.Config, error) {
	hasPipe := slices.ContainsFunc(cfg.EnvFiles, func(file *config.EnvFile) bool { return file.Text != nil })
	return func() (*config.Config, error) {
		if hasPipe || procfs.GetFileType(in.path) == syscall.S_IFIFO {
			return nil, eventloop.ErrNotReloadable
		}
		request, err := in.buildLoadRequest(goruntime.Environ())
		if err != nil {
			return nil, err
		}
		return load.Load(request)
	}
}

func findExistingFile(directory string, names []string) string {
	for _, name := range names {
		if _, err := os.Stat(filepath.Join(directory, name)); err == nil {
			return name
		}
	}
	return ""
}

// findConfig handles a command line that names no config. It takes one in the working directory
// or, for a subcommand that starts no children, that of the running curfew.
func (in *invocation) findConfig() error {
	candidates := defaultConfigs
	if in.replacesSupervisord {
		candidates = supervisordConfigs
	}
	in.path = findExistingFile("", candidates)
	switch {
	case in.path != "":
		return checkOwner(in.path)
	case in.subcommand == "drill":
		return errors.New("a drill needs a config, since its COMMAND is the request; name one with -c")
	case in.subcommand != "" && in.adoptRunningConfig():
		return nil
	case in.subcommand == "run":
		return fmt.Errorf("run needs a config for its environment, and there is no %s in this directory; name one with -c, or use curfew -- COMMAND", humanize.JoinList(candidates, "or"))
	}
	hint := ""
	if name := findExistingFile("", supervisordConfigs); name != "" {
		hint = ", such as -c " + name
	}
	return fmt.Errorf("nothing to run: there is no %s in this directory. Give a command after --, or a config with -c%s; see curfew --help", humanize.JoinList(candidates, "or"), hint)
}

// checkOwner rejects, for root, a default config or a symlink to one that another user owns.
func checkOwner(name string) error {
	for _, stat := range []func(string) (os.FileInfo, error){os.Stat, os.Lstat} {
		info, err := stat(name)
		if err != nil {
			return err
		}
		if owner := info.Sys().(*syscall.Stat_t).Uid; os.Geteuid() == 0 && owner != 0 {
			return fmt.Errorf("%s belongs to user %d, and curfew is root; if you trust it, run curfew -c %[1]s", name, owner)
		}
	}
	return nil
}

// adoptRunningConfig takes the config and the options of the running curfew, if there is one.
func (in *invocation) adoptRunningConfig() bool {
	selector, _ := in.newSelector() // Only a path can cause an error.
	response, _, err := control.SendRequest(selector, control.Request{Command: control.Describe})
	if err == nil && len(response.Values) > 2 {
		in.path = response.Values[1]
		return in.adoptCommandLine(response.Values[0], response.Values[2:], strings.Split(response.Output, "\x00"))
	}
	return in.subcommand != "run" && slices.ContainsFunc(control.ListLocalInstances(procfs.NewSnapshot()), func(instance *procfs.Process) bool {
		return parseSingleCommand(instance.Args()) != nil && in.adoptCommandLine(fmt.Sprintf("/proc/%d/cwd", instance.PID), instance.Args(), instance.ReadEnviron())
	})
}

// adoptCommandLine takes from args and environ, which ran in directory, what the invocation does not set itself.
func (in *invocation) adoptCommandLine(directory string, args, environ []string) bool {
	running, err := parseCommandLine(args)
	if err != nil {
		return false
	}
	running.addVariableOptions(slices.DeleteFunc(environ, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return os.Getenv(name) != "" // The caller's own takes precedence.
	}))
	if in.options["env-file"] == nil {
		for _, path := range splitList(running.options["env-file"]) {
			if !filepath.IsAbs(path) {
				path = filepath.Join(directory, path)
			}
			in.addOptionValue("env-file", path)
		}
	}
	if in.subcommand == "run" {
		return true
	}
	for name, values := range running.options {
		if in.options[name] == nil {
			in.options[name] = values
		}
	}
	in.command = running.command
	in.compat = running.compat
	if !in.hasSelection() {
		in.selection = running.selection
	}
	return true
}

// parseSingleCommand returns nil unless a curfew with these args runs a single command.
func parseSingleCommand(args []string) *invocation {
	in, err := parseCommandLine(args)
	if err != nil || !in.isSingleCommand() {
		return nil
	}
	return in
}

func (in *invocation) newSelector() (selector control.Selector, err error) {
	if in.path != "" {
		selector.Config, err = filepath.Abs(in.path) // The file may have been removed since curfew read it.
		return selector, err
	}
	directory, err := os.Getwd()
	for ; err == nil; directory = filepath.Dir(directory) { // After an error, only the container's socket is tried.
		selector.Directories = append(selector.Directories, directory)
		if findExistingFile(directory, defaultConfigs) != "" {
			selector.HasLocalConfig = len(selector.Directories) == 1
			break
		}
		if directory == "/" {
			break
		}
	}
	return selector, nil
}
