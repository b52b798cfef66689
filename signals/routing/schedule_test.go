package routing

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"curfew/internal/sockdiag"
	"curfew/signals"
)

func newTestTiming(kills bool) Timing {
	timing := Timing{ShortDeadline: 3 * time.Second, EscalationDeadline: 8 * time.Second, KillDeadline: NoKill}
	if kills {
		timing.KillDeadline = 10 * time.Second
	}
	return timing
}

// applyChange applies one word of a step: a time, "LABEL" for an exit, "LABEL^" for death by
// SIGTERM, "LABEL~" for closing its listeners, "LABEL?" for a pending SIGTERM, "answered" for the
// end of all requests, or "PARENT/LABEL" for a fork.
func (t *testTree) applyChange(change string, stop *Stop, timing *Timing) {
	parent, child, isFork := strings.Cut(change, "/")
	label := strings.TrimRight(change, "^~?")
	if now, err := time.ParseDuration(change); err == nil {
		timing.Now = now
		return
	}
	switch {
	case change == "answered":
		t.sockets.Connected = slices.DeleteFunc(t.sockets.Connected, func(socket sockdiag.Socket) bool { return socket.BytesReceived > 0 })
	case isFork:
		t.addProcess(t.findProcess(parent).PID, child+": "+child)
	case strings.HasSuffix(change, "~"):
		t.closeListeners(t.findProcess(label))
	case strings.HasSuffix(change, "?"):
		t.findProcess(label).Details.Pending = signals.NewSet(syscall.SIGTERM)
	default:
		if strings.HasSuffix(change, "^") {
			stop.RecordExit(t.findProcess(label).PID, syscall.WaitStatus(syscall.SIGTERM), timing.Now)
		}
		t.removeProcess(t.findProcess(label))
	}
}

// TestSchedule has steps of the form "CHANGE... > DELIVERY...".
func TestSchedule(t *testing.T) {
	const stack = `
		sh: sh s | | redis-server & app & nginx & wait
		 redis: redis-server | & +TERM :6379
		 app: app | & +TERM :8001
		 nginx: nginx | & +QUIT *80`
	const behindForeground = "app: app | +TERM\nredis: redis-server | +TERM"
	const exitingTrap = `
		sh: sh s | +TERM | trap 'kill $pid; exit' TERM; app & pid=$!; wait
		 app: app | & +TERM `
	for name, test := range map[string]struct {
		options Options
		kills   bool
		tree    string
		steps   []string
	}{
		"a service keeps its subprocesses": {tree: "app: app | +TERM\n sub: sub", steps: []string{"> app:TERM", "9s >", "app > sub:TERM"}},
		"a wrapper is suspended until its work is done": {tree: "sh: sh s | | db & app\n db: db | &\n app: app | +TERM",
			steps: []string{"> sh:STOP app:TERM", "app > db:TERM", "db > sh:TERM sh:CONT"}},
		"a launcher that would continue is killed": {tree: "npm: npm start | +TERM\n app: app | +TERM", steps: []string{"> npm:STOP app:TERM", "app > npm:TERM npm:KILL"}},
		"su exits by itself":                       {tree: "su: su | +TERM\n app: app | +TERM", steps: []string{"> su:STOP app:TERM", "app > su:CONT", "1s > su:TERM"}},
		"a relay keeps running":                    {tree: "relay: relay | +TERM\n app: app | +TERM :80 >a", steps: []string{"> app:TERM", "app >", "1s > relay:TERM"}},
		"a keep-alive is last":                     {tree: "tail: tail -f log\napp: app | +TERM", steps: []string{"> app:TERM", "app > tail:TERM"}},
		"a task is left to finish":                 {tree: "sh: sh s | | migrate; exec app\n migrate: migrate", steps: []string{"> sh:STOP", "7s >", "8s > migrate:TERM"}},

		"stages": {tree: stack, steps: []string{"> sh:STOP nginx:QUIT", "nginx > app:TERM", "app > redis:TERM"}},
		"a proxy blocks until the short deadline":  {tree: stack, steps: []string{"> sh:STOP nginx:QUIT", "3s > app:TERM", "app >", "8s > redis:TERM"}},
		"a store waits for the foreground":         {tree: behindForeground, steps: []string{"> app:TERM", "9s >"}},
		"unless SIGKILL will follow":               {tree: behindForeground, kills: true, steps: []string{"> app:TERM", "8s > redis:TERM"}},
		"a crash-safe store waits for any app":     {tree: "db: postgres | +INT\napp: app | +TERM", steps: []string{"> app:TERM", "9s >", "app > db:INT"}},
		"a server that drains is not delayed":      {tree: "web: gunicorn | +TERM :80 !80", steps: []string{"> web:TERM"}},
		"one that may not waits for its request":   {tree: "web: node | +TERM :80 !80", steps: []string{">", "answered > web:TERM"}},
		"until the short deadline":                 {tree: "web: node | +TERM :80 !80", steps: []string{">", "3s > web:TERM"}},
		"one that drops requests waits longer":     {tree: "web: flask | :80 !80", steps: []string{">", "7s >", "8s > web:TERM"}},
		"an idle server is not delayed":            {tree: "web: flask | :80", steps: []string{"> web:TERM"}},
		"drain never":                              {options: Options{Drain: DrainNever}, tree: "web: flask | :80 !80", steps: []string{"> web:TERM"}},
		"drain always":                             {options: Options{Drain: DrainAlways}, tree: "web: gunicorn | +TERM :80 !80", steps: []string{">", "7s >", "answered > web:TERM"}},
		"a hidden server has the unclaimed port":   {tree: "web: uwsgi | +INT :80 !80 hidden", steps: []string{">", "answered > web:INT"}},
		"a supervisor would drop nginx's requests": {tree: "super: supervisord | +TERM\n nginx: nginx | +QUIT *80 !80", steps: []string{">", "7s >", "answered > super:TERM"}},
		"a supervisor's script passes its signal on": {tree: "super: supervisord | +TERM\n sh: sh s | | app\n  app: app | +TERM",
			steps: []string{"> sh:STOP super:TERM", "sh? >", "100ms > app:TERM", "app > sh:TERM sh:CONT"}},

		"a trap keeps its jobs":                   {tree: exitingTrap, steps: []string{"> sh:TERM", "9s >"}},
		"and one that it may have signalled":      {tree: exitingTrap, steps: []string{"> sh:TERM", "sh >", "7s >", "8s > app:TERM"}},
		"unless that still listens":               {tree: exitingTrap + ":80", steps: []string{"> sh:TERM", "sh >", "1s > app:TERM"}},
		"a closed listener shows a signal":        {tree: exitingTrap + ":80", steps: []string{"> sh:TERM", "sh app~ >", "9s >"}},
		"a listening job gets one before a kill":  {tree: exitingTrap + ":80", kills: true, steps: []string{"> sh:TERM", "8s > app:TERM"}},
		"a trap with no kill has sent none":       {tree: "sh: sh s | +TERM | trap exit TERM; app & wait\n app: app | & +TERM", steps: []string{"> sh:TERM", "sh > app:TERM"}},
		"nor has a parent that died of it":        {tree: "java: java | +TERM\n app: app | +TERM", steps: []string{"> java:TERM", "java^ > app:TERM"}},
		"a parent that exited may have":           {tree: "run: run | +TERM\n app: app | +TERM", steps: []string{"> run:TERM", "run >", "8s > app:TERM"}},
		"a foreground service blocks the trap":    {tree: "sh: sh s | +TERM | trap cleanup TERM; app\n app: app | +TERM", steps: []string{"> sh:TERM app:TERM", "app sh/cleanup >", "9s >"}},
		"so does a sleep":                         {tree: "sh: sh s | +TERM | trap exit TERM; sleep 60\n sleep: sleep 60", steps: []string{"> sh:TERM sleep:TERM"}},
		"unless it is short and guards a command": {tree: "sh: sh s | +TERM | trap exit TERM; sleep 2 && save\n sleep: sleep 2", steps: []string{"> sh:TERM"}},
		"an iteration is left to finish":          {tree: "sh: sh s | +TERM | trap 'x=1' TERM; until [ $x ]; do job; done\n job: job | +TERM", steps: []string{"> sh:TERM", "7s >", "8s > job:TERM"}},
		"a job that the trap omits": {tree: "sh: sh s | +TERM | trap 'kill $a; wait' TERM; db & app & a=$!; wait\n db: db | & +TERM\n app: app | & +TERM",
			steps: []string{"> sh:TERM", "5s >", "app >", "6s > db:TERM"}},
		"an unrelated job's exit shows nothing": {tree: "sh: sh s | +TERM | trap 'kill $a; wait' TERM; app & a=$!; warm & wait\n app: app | & +TERM\n warm: warm | &",
			steps: []string{"> sh:TERM", "warm >", "5s >"}},
		"an inert trap's job with no handler may finish": {tree: "sh: sh s | +TERM | trap wait TERM; job & app & wait\n job: job | &\n app: app | & +TERM",
			steps: []string{"> sh:TERM", "1s > app:TERM", "8s > job:TERM"}},
		"a server that a trap's program did not stop": {tree: "sh: sh s | +TERM | trap 'deregister; wait' TERM; app & wait\n app: app | & +TERM :80",
			steps: []string{"> sh:TERM", "2s >", "3s > app:TERM"}},
		"unless the trap is waiting for another": {tree: "sh: sh s | +TERM | trap 'ctl; wait $a; ctl' TERM; app & a=$!; db & wait\n app: app | & +TERM :80\n db: db | & +TERM :81",
			steps: []string{"> sh:TERM", "app~ >", "7s >"}},
		"a server that a trap has signalled may keep listening": {tree: "sh: sh s | +TERM | trap 'kill $(jobs -p); wait' TERM; a & b & wait\n a: a | & +TERM :80\n b: b | & +TERM :81",
			steps: []string{"> sh:TERM", "a >", "9s >"}},
		"a trap that returns into an endless loop": {tree: "sh: sh s | +TERM | trap 'kill $!' TERM; while :; do app & wait; sleep 1; done\n app: app | & +TERM",
			steps: []string{"> sh:TERM", "1s >", "app sh/sleep > sh:KILL"}},
		"an EXIT trap follows the foreground": {tree: "sh: bash s | EXIT | trap 'kill $d' EXIT; db & d=$!; app\n db: db | & +TERM\n app: app | +TERM",
			steps: []string{"> sh:STOP app:TERM", "app > sh:TERM sh:CONT", "sh >"}},
		"or the jobs, if it stops none": {tree: "sh: bash s | EXIT | trap 'rm x' EXIT; app & wait\n app: app | & +TERM", steps: []string{"> sh:STOP app:TERM", "app > sh:TERM sh:CONT"}},
		"INT needs a trap of its own":   {options: Options{ReceivedSignal: syscall.SIGINT}, tree: "sh: sh s | +INT +TERM | trap exit TERM; wait", steps: []string{"> sh:TERM"}},

		"a log reader reaches end of file": {tree: "sh: sh s | | app | tee\n app: app | +TERM >a\n tee: tee | <a", steps: []string{"> sh:STOP app:TERM", "app >", "8s > tee:TERM"}},
		"a truncated stream's readers go first": {tree: "sh: sh s | | dump | gzip | upload\n dump: dump | >a\n gzip: gzip | <a >b\n upload: upload | +TERM <b",
			steps: []string{"> sh:STOP upload:TERM", "upload > gzip:TERM", "gzip > dump:TERM"}},

		"target main": {options: Options{Target: signals.TargetMain}, tree: "sh: sh\n app: app", steps: []string{"> sh:TERM", "sh > app:TERM"}},
		"target all":  {options: Options{Target: signals.TargetAll}, tree: "app: app\n sub: sub\nd: daemon", steps: []string{"> app:TERM d:TERM sub:TERM", "app >"}},
	} {
		tree := parseTree(test.tree)
		stop := NewStop(test.options)
		timing := newTestTiming(test.kills)
		for _, step := range test.steps {
			changes, expected, _ := strings.Cut(step, ">")
			for change := range strings.FieldsSeq(changes) {
				tree.applyChange(change, stop, &timing)
			}
			if actual := tree.formatDeliveries(tree.advanceUntilStable(stop, timing)); actual != strings.TrimSpace(expected) {
				t.Errorf("%s: step %q: got %q", name, step, actual)
			}
		}
	}
}

func TestOnlyAnExecGetsAnotherSignal(t *testing.T) {
	tree := parseTree("app: app")
	stop := NewStop(Options{})
	advance := func() string { return tree.formatDeliveries(tree.advanceUntilStable(stop, newTestTiming(false))) }
	first := advance()
	app := tree.findProcess("app")
	app.Comm = "draining"
	app.Details.Args = []string{"app: draining"}
	afterRename := advance()
	app.StartStack++
	if actual := strings.Join([]string{first, afterRename, advance()}, ","); actual != "app:TERM,,app:TERM" {
		t.Error(actual)
	}
}

func TestSleepIsJudgedOnlyAfterItsExec(t *testing.T) {
	tree := parseTree("sh: sh s | | ./step; exec app\n step: sh step | | seed; sleep $1; seed\n  sleep: sleep")
	stop := NewStop(Options{})
	advance := func(args ...string) string {
		tree.findProcess("sleep").Details.Args = args
		return tree.formatDeliveries(tree.advanceUntilStable(stop, newTestTiming(false)))
	}
	if actual := advance() + "," + advance("sleep", "2"); actual != "sh:STOP," {
		t.Errorf("the step was not left to finish: %s", actual)
	}
	if actual := advance("sleep", "infinity"); !strings.Contains(actual, "sleep:TERM") {
		t.Errorf("the endless step was not stopped: %s", actual)
	}
}
