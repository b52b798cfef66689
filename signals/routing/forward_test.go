package routing

import (
	"slices"
	"syscall"
	"testing"

	"curfew/internal/procfs"
	"curfew/internal/shell"
	"curfew/signals"
)

func TestForward(t *testing.T) {
	for name, test := range map[string]struct {
		forward        Forward
		tree, expected string
	}{
		"a program":                 {Forward{}, "app: app\n sub: sub", "app:HUP"},
		"past su, shells and pipes": {Forward{}, "su: su\n sh: sh\n  db: db | &\n  app: app | >a\n  tee: tee | <a", "db:HUP app:HUP"},
		"a trap":                    {Forward{}, "sh: sh | +HUP\n app: app", "sh:HUP"},
		"not zsh's own handler":     {Forward{}, "zsh: zsh | +HUP\n app: app", "app:HUP"},
		"a shell with no child":     {Forward{}, "sh: sh", "sh:HUP"},
		"only to a handler":         {Forward{RequireHandler: true}, "sh: sh\n worker: worker\n nginx: nginx | +HUP", "nginx:HUP"},
		"not to a JVM":              {Forward{RequireHandler: true}, "java: java | +HUP", ""},
		"an EXIT trap is no trap":   {Forward{}, "bash: bash s | EXIT | . lib\n app: app", "app:HUP"},
		"target all":                {Forward{Target: signals.TargetAll}, "sh: sh\n app: app\n  sub: sub", "sh:HUP app:HUP sub:HUP"},
	} {
		tree := parseTree(test.tree)
		test.forward.Signal = syscall.SIGHUP
		test.forward.MainPID = tree.mainPID
		if actual := tree.formatDeliveries(test.forward.SelectDeliveries(tree.newInput(Timing{}).Roots)); actual != test.expected {
			t.Errorf("%s: got %q, expected %q", name, actual, test.expected)
		}
	}
}

func TestIsStopRequest(t *testing.T) {
	for _, test := range []struct {
		sig      syscall.Signal
		tree     string
		expected bool
	}{
		{syscall.SIGQUIT, "app: app", true},
		{syscall.SIGQUIT, "sh: sh\n java: java | +QUIT", false},
		{syscall.SIGQUIT, "java: java | +QUIT\nnginx: nginx | +QUIT", true},
		{syscall.SIGWINCH, "app: node | +WINCH", false},
		{syscall.SIGWINCH, "sh: sh\n web: apache2 | +WINCH", true},
		{syscall.SIGUSR1, "web: nginx | +USR1", false},
		{syscall.SIGUSR1, "web: haproxy | +USR1", true},
	} {
		tree := parseTree(test.tree)
		if actual := (Forward{Signal: test.sig, MainPID: tree.mainPID}).IsStopRequest(tree.newInput(Timing{}).Roots); actual != test.expected {
			t.Errorf("%v for %q: got %v", test.sig, test.tree, actual)
		}
	}
}

func TestEndedWithJob(t *testing.T) {
	remaining := procfs.ListLive(parseTree("a: Xvfb :99\nb: python3 server.py\nc: apache2").newInput(Timing{}).Roots)
	for text, expected := range map[string]bool{
		"Xvfb & pytest": true,
		"Xvfb & pytest | tee log; status=$?; exit $status": true,
		"Xvfb & exec python3 job.py":                       true,
		"service x start; ./test.sh":                       true,
		"setup; Xvfb &":                                    false,
		"setup; python3 server.py -D":                      false,
		"setup; service x start; sleep 1":                  false,
		"setup; apachectl":                                 false,
		"setup; ./launch.sh":                               false,
		"Xvfb & touch ready":                               false,
		"Xvfb & until check; do sleep 1; done":             false,
		"Xvfb & $UNKNOWN":                                  false,
		"daemonizer":                                       false,
	} {
		scripts := map[string]string{"entrypoint": text, "./test.sh": "pytest", "./launch.sh": "server &"}
		loadScript := func(args []string) *shell.Script { return shell.Parse(scripts[args[0]], &shell.Invocation{}) }
		if actual := EndedWithJob([]string{"entrypoint"}, loadScript, remaining); actual != expected {
			t.Errorf("%q: got %v", text, actual)
		}
	}
}

func TestKillSkipsGroupsThatUnrelatedProcessesShare(t *testing.T) {
	roots := []*procfs.Process{{PID: 10, PGID: 10, SID: 5}, {PID: 11, PGID: 5, SID: 5}, {PID: 12, PGID: 20, SID: 20}}
	var pids []int
	for _, delivery := range SelectKillDeliveries(roots, 10, 5) {
		pids = append(pids, delivery.Process.PID)
	}
	if !slices.Equal(pids, []int{-10, -20, 10, 11, 12}) {
		t.Error(pids)
	}
}
