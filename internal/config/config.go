// Package config holds the validated description of a run. Package load creates it, and
// nothing modifies it afterwards.
package config

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	"curfew/internal/envfile"
	"curfew/internal/humanize"
	"curfew/signals"
)

// Config describes one run. It holds only enabled children.
type Config struct {
	Path string // Absolute; empty for a single command.
	Dir  string // The directory that Path is, or is in.

	StopTimeout     time.Duration // 0 if not configured.
	StopDelay       time.Duration // 0 if IsStopDelayAuto.
	IsStopDelayAuto bool
	StopOrder       [][]ChildID // Stages; nil for the reverse of the start order.
	StopOn          signals.Set
	// ConditionalStopOn holds the STOPSIGNALs of base images, which mean stop only for some programs.
	ConditionalStopOn signals.Set
	Log               LogMode
	Timestamps        bool
	HealthListen      string
	Children          []*Child
	DisabledNames     []string // Of the children that are defined and do not run.
	Notices           []string // Logged at the start.
	Warnings          []string // About the parts of the input that have no effect.

	Environ  []string // curfew's environment, less the variables that children do not inherit.
	Env      []envfile.Variable
	EnvFiles []*EnvFile
	Secrets  []string
	// Redactor must be applied to each message that can contain a value from the config.
	Redactor *envfile.Redactor

	Policy
}

// Policy holds the behaviour that depends on the mode (single command, Procfile, compatibility
// or drill) and has no config key.
type Policy struct {
	// EnvFilesOverride is true if the top-level env files override curfew's own environment.
	EnvFilesOverride bool
	ExitWhenIdle     bool // Shut down when no child is left to run.
	ControlSocket    bool
	PIDFile          string // Where curfew writes its pid, or "".
	NotifySocket     string // Where curfew reports its own state, as for sd_notify(3); or "".
	QuietLifecycle   bool   // Log ordinary starts and exits only with -v.

	SuspendGroupOnly bool // Ctrl-Z suspends the command's process group, not every process.

	ReportOrphans       bool // Log each reaped orphan.
	SuspendOnJobControl bool // Suspend curfew after forwarding SIGTSTP, SIGTTIN or SIGTTOU.
	ChdirRootAfterSpawn bool
	ParentDeathSignal   syscall.Signal
	// The command inherits these signals' state from curfew's parent.
	KeepsIgnored, KeepsBlocked signals.Set
}

// LogMode is the value of the key log.
type LogMode string

const (
	LogAuto    LogMode = "" // LogPrefix on a terminal, otherwise LogInherit.
	LogInherit LogMode = "inherit"
	LogPrefix  LogMode = "prefix"
	LogJSON    LogMode = "json"
)

// EnvFile is an env file, which is read at each spawn.
type EnvFile struct {
	Path string
	Text *string // The content of a pipe or terminal, which can be read only once.
	// IsPending is true if it was missing at load, so that a job is expected to write it.
	IsPending  bool
	IsOptional bool
}

// ComputeExitMargin returns the part of a stop timeout that curfew reserves for its own exit.
func ComputeExitMargin(timeout time.Duration) time.Duration {
	return min(timeout/10, 500*time.Millisecond)
}

// FindChildren returns the children that names refer to, in config order.
func (c *Config) FindChildren(names ...string) ([]*Child, error) {
	for _, name := range names {
		if slices.ContainsFunc(c.Children, func(child *Child) bool { return child.HasName(name) }) {
			continue
		}
		if slices.Contains(c.DisabledNames, name) {
			return nil, fmt.Errorf("%q is not enabled in this run; see its key enabled, and --only and --except. For a child that starts on demand, use autostart = false", name)
		}
		var valid []string
		for _, child := range c.Children {
			valid = append(valid, child.ID.String())
		}
		return nil, fmt.Errorf("there is no child %q in this run; the children are %s", name, humanize.JoinList(valid, "and"))
	}
	return slices.DeleteFunc(slices.Clone(c.Children), func(child *Child) bool { return !slices.ContainsFunc(names, child.HasName) }), nil
}
