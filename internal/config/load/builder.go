package load

import (
	"cmp"
	"slices"
	"strings"
	"syscall"

	"curfew/internal/config"
)

const replicaVariable = "CURFEW_REPLICA"

// childBuilder is the definition of a config.Child under construction, with its replicas.
type childBuilder struct {
	config.Child
	scope            *scope
	disabled         bool
	afterValue       *value
	waitsForAllAbove bool
	dependencies     []*childBuilder

	replicas    []config.Child // nil if it has none.
	usesReplica bool           // A value refers to CURFEW_REPLICA.
}

func newChildBuilder(name string, s *scope) *childBuilder {
	return &childBuilder{
		scope:        s,
		ID:           config.ChildID{Name: name},
		Restart:      config.RestartNo,
		MaxRestarts:  10,
		RestartDelay: config.Unset,
		Essential:    true,
		Follow:       config.FollowAuto,
		Drain:        config.DrainAuto,
		GracePeriod:  config.Unset,
		Umask:        config.Unset,
		Signals:      map[syscall.Signal]syscall.Signal{},
	}
}

func (b *childBuilder) makeJob() {
	b.IsJob = true
	b.MustComplete = true
	b.Follow = config.FollowNever
}

// isAwaited reports whether other children can wait for this one.
func (b *childBuilder) isAwaited() bool { return !b.disabled && !b.IsManual && b.Schedule == nil }

func (b *childBuilder) listInstances() []config.Child {
	if b.replicas == nil {
		return []config.Child{b.Child}
	}
	return b.replicas
}

// buildChildren returns the child, or its replicas.
func (b *childBuilder) buildChildren(dependencies []config.ChildID) (children []*config.Child) {
	for _, child := range b.listInstances() {
		child.Dependencies = dependencies
		child.DisplayName = cmp.Or(child.DisplayName, child.ID.String())
		children = append(children, &child)
	}
	return children
}

func (b *childBuilder) decodeEntries(entries []entry) {
	decodeKeys(b, childKeys, entries, func(name string) string {
		if slices.Contains(listKeyNames(topKeys), name) {
			return "it is a top-level key, so move it above the first [[child]]"
		}
		if _, rest, known := strings.Cut(keyAliases, " "+name+"="); known {
			equivalent, _, _ := strings.Cut(rest, " ")
			return "curfew's key for that is " + equivalent
		}
		return ""
	})
}

// keyAliases pairs the keys of supervisord, Compose and systemd with curfew's.
const keyAliases = " autorestart=restart cmd=command count=replicas cron=schedule cwd=dir depends_on=after directory=dir" +
	" environment=env exitcodes=ok_exit healthcheck=ready instances=replicas logfile=log_file numprocs=replicas priority=after" +
	" restart_sec=restart_delay scale=replicas startretries=max_restarts startsecs=ready stderr_logfile=log_file stdin_open=tty" +
	" stdout_logfile=log_file stop_grace_period=grace stopwaitsecs=grace working_dir=dir"
