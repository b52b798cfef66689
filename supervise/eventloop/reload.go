package eventloop

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"curfew/internal/config"
	"curfew/internal/config/load"
	"curfew/internal/humanize"
)

// reloadedConfig is the result of reading the config again.
type reloadedConfig struct {
	cfg          *config.Config
	err          error
	environments map[config.ChildID]environmentDigest
	hostErrors   map[config.ChildID]error // Why a child could not be spawned now.
}

// readConfigAgain must not be called on the event loop.
func (l *loop) readConfigAgain(isReload bool) (result reloadedConfig) {
	if result.cfg, result.err = l.LoadConfig(); result.err != nil || !isReload {
		return result
	}
	result.environments = l.computeDigests(result.cfg, result.cfg.Children...)
	result.hostErrors = map[config.ChildID]error{}
	checker := NewHostChecker(load.EnvironmentBuilder{Config: result.cfg, AllowsPendingFiles: true})
	checker.SkipsUsers = os.Geteuid() != 0
	result.err = result.cfg.Redactor.RedactError(checker.SharedError)
	for _, child := range result.cfg.Children {
		checker.Builder = load.EnvironmentBuilder{Config: result.cfg} // Each spawn has its own size limit.
		if err := checker.CheckChild(child, child.Args); err != nil {
			result.hostErrors[child.ID] = result.cfg.Redactor.RedactError(fmt.Errorf("child %q: %w", child.ID, err))
		}
		if checker.Builder.HasInvalidFile {
			result.err = result.hostErrors[child.ID]
		}
	}
	return result
}

// indexChildren returns the children of cfg by ID.
func indexChildren(cfg *config.Config) map[config.ChildID]*config.Child {
	byID := map[config.ChildID]*config.Child{}
	for _, child := range cfg.Children {
		byID[child.ID] = child
	}
	return byID
}

// hasSameDefinition compares a running child with its namesake in cfg, which may be nil.
func (l *loop) hasSameDefinition(running, current *config.Child, cfg *config.Config) bool {
	if running.Source == config.SourceCommandLine {
		return true
	}
	return current != nil && running.HasSameDefinition(current) && slices.Equal(l.cfg.Env, cfg.Env) && slices.Equal(l.cfg.Secrets, cfg.Secrets)
}

func (l *loop) hasSameEnvironment(running *config.Child, current reloadedConfig) bool {
	previous, wasSpawned := l.environments[running.ID]
	digest, isKnown := current.environments[running.ID]
	// A scheduled run reads its files when it starts, and COMMAND is never restarted.
	return !wasSpawned || !isKnown || previous.matches(digest) || running.Schedule != nil || running.Source == config.SourceCommandLine
}

// describeStaleDefinitions returns the warning for a restart that does not use what the file now has, or "".
func (l *loop) describeStaleDefinitions(children []*config.Child, current reloadedConfig) string {
	if errors.Is(current.err, ErrNotReloadable) {
		return ""
	}
	if current.err != nil {
		return l.cfg.Path + " has changed and is not valid; the restart used the config that curfew is running. See curfew check"
	}
	byID := indexChildren(current.cfg)
	stale := slices.DeleteFunc(slices.Clone(children), func(child *config.Child) bool { return l.hasSameDefinition(child, byID[child.ID], current.cfg) })
	if len(stale) == 0 {
		return ""
	}
	return fmt.Sprintf("%s has changed in %s; the restart used the old definition. To apply the change, run curfew reload", humanize.JoinList(listNames(stale), "and"), l.cfg.Path)
}

// ErrNotReloadable is the error of Options.LoadConfig for an input that can be read only once.
var ErrNotReloadable = errors.New("the config or an env file came from a pipe, which cannot be read again; use files")

func (l *loop) reload(sender *client, current reloadedConfig) {
	var unchanged []config.ChildID
	if current.err == nil {
		unchanged, sender.changes = l.compareConfigs(current)
		current.err = l.checkStarts(current, sender.changes)
	}
	if current.err != nil {
		sender.reply <- newErrorResponse(2, "%v\nnothing was changed", current.err)
		return
	}
	cfg := current.cfg
	sender.response.Message = strings.Join(slices.Concat(cfg.Warnings, l.keepFixedKeys(cfg)), "\n")
	for _, change := range sender.changes {
		delete(l.environments, change.id)
		l.clients.complete(awaitReady, change.id, newErrorResponse(1, "%s was stopped by a reload", change.id))
	}
	if sender.changes == nil {
		sender.response.Output = "no child has changed\n"
	}
	l.logLifecycle("reloading %s", cfg.Path)
	l.supervisor.Reload(cfg, unchanged)
	l.clients.await(sender, awaitReload, nil)
}

func (l *loop) compareConfigs(current reloadedConfig) (unchanged []config.ChildID, changes []childChange) {
	added := indexChildren(current.cfg)
	for _, child := range l.cfg.Children {
		next := added[child.ID]
		delete(added, child.ID)
		switch {
		case l.hasSameDefinition(child, next, current.cfg) && l.hasSameEnvironment(child, current):
			unchanged = append(unchanged, child.ID)
		case next == nil:
			changes = append(changes, childChange{child.ID, "removed and stopped", ""})
		default:
			changes = append(changes, childChange{child.ID, "changed", " and restarted"})
		}
	}
	for _, child := range current.cfg.Children {
		if added[child.ID] != nil {
			changes = append(changes, childChange{child.ID, "added", " and started"})
		}
	}
	return unchanged, changes
}

// checkStarts keeps a reload from stopping a healthy child for one that cannot be spawned. A child
// that waits for others is exempt if a job will run first, which may create what it needs.
func (l *loop) checkStarts(current reloadedConfig, changes []childChange) error {
	byID := indexChildren(current.cfg)
	willRunJob := l.supervisor.HasUnfinishedJob() || slices.ContainsFunc(changes, func(change childChange) bool {
		return byID[change.id] != nil && byID[change.id].IsOnceJob() && !byID[change.id].IsManual
	})
	for _, change := range changes {
		if err := current.hostErrors[change.id]; err != nil && (!willRunJob || byID[change.id].Dependencies == nil) {
			return err
		}
	}
	for _, file := range current.cfg.EnvFiles {
		isKnown := slices.ContainsFunc(l.cfg.EnvFiles, func(other *config.EnvFile) bool { return other.Path == file.Path })
		if file.IsPending && !(isKnown && willRunJob) {
			return current.cfg.Redactor.RedactError(fmt.Errorf("cannot read %s: no such file or directory; create it before the reload", file.Path))
		}
	}
	return nil
}

// childChange is one line of a reload's output.
type childChange struct {
	id          config.ChildID
	description string
	startSuffix string // Added once the child has started.
}

// keepFixedKeys undoes the changes in cfg that only a new curfew can apply, and describes them.
func (l *loop) keepFixedKeys(cfg *config.Config) (warnings []string) {
	for _, key := range []struct {
		name      string
		isChanged bool
	}{
		{"log", cfg.Log != l.cfg.Log},
		{"timestamps", cfg.Timestamps != l.cfg.Timestamps},
		{"health_listen", cfg.HealthListen != l.cfg.HealthListen},
		{"stop_on", cfg.StopOn != l.cfg.StopOn},
	} {
		if key.isChanged {
			warnings = append(warnings, key.name+" has changed, which takes effect only when curfew itself is restarted")
		}
	}
	cfg.Log = l.cfg.Log
	cfg.Timestamps = l.cfg.Timestamps
	cfg.HealthListen = l.cfg.HealthListen
	cfg.StopOn = l.cfg.StopOn
	cfg.ConditionalStopOn = l.cfg.ConditionalStopOn
	return warnings
}
