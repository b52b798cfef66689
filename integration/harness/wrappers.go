package harness

import (
	"fmt"
	"slices"
	"strings"
)

// Wrapper is a script that runs between an init and an app, with the expected result of one stop
// signal. "$SH" in a script is the shell under test.
type Wrapper struct {
	Name, Script     string
	Shells           []string // nil for all.
	RequiredPrograms []string
	RequiresRoot     bool
	Signal           string   // TERM if empty.
	ReadyEvents      []string // Events to wait for before the signal; "app up" if nil.
	ScriptExitsFirst bool
	IsJob            bool // The app is a job, which is unblocked after the script receives the signal.

	ExpectedSignals      map[string]string // Every signal that each app gets, in order.
	ExpectedOrder        []string          // Events that must come in this order, once each.
	ForbiddenEvents      []string
	ExpectsLastLineInLog bool // The app's last line is in the file "log".
	ExpectedStatus       int
}

// Shells are those that every script is run under.
var Shells = []string{"dash", "bash", "busybox ash", "zsh"}

var (
	appGetsSIGTERM            = map[string]string{"app": "TERM"}
	bothGetSIGTERM            = map[string]string{"app": "TERM", "db": "TERM"}
	appDrains                 = []string{"app got TERM", "app done"}
	appThenDB                 = []string{"app done", "db got TERM", "db done"}
	bothStarted               = []string{"app up", "db up"}
	nextCommandEvent          = []string{"bye"}
	processSubstitutionShells = []string{"bash", "busybox ash", "zsh"}
)

// Wrappers lists the script patterns from the manual, followed by scripts modeled on the
// entrypoints of real images.
var Wrappers = []Wrapper{
	{Name: "exec", Script: `exec ./app app`, ExpectedSignals: appGetsSIGTERM, ExpectedOrder: appDrains},
	{Name: "no exec", Script: `./app app; echo bye >>events`, ExpectedSignals: appGetsSIGTERM, ExpectedOrder: appDrains, ForbiddenEvents: nextCommandEvent, ExpectedStatus: 143},
	{Name: "two deep", Script: `$SH -c './app app; echo bye >>events'; echo bye >>events`, ExpectedSignals: appGetsSIGTERM, ExpectedOrder: appDrains, ForbiddenEvents: nextCommandEvent, ExpectedStatus: 143},
	{Name: "background and exit", Script: `./app app &`, ScriptExitsFirst: true, ExpectedSignals: appGetsSIGTERM, ExpectedOrder: appDrains},
	{Name: "setsid and exit", Script: `/usr/bin/env -i /usr/bin/setsid -f ./app app`, RequiredPrograms: []string{"setsid"}, ScriptExitsFirst: true, ExpectedSignals: appGetsSIGTERM, ExpectedOrder: appDrains},
	{Name: "trap and wait", Script: `trap 'kill $p; wait $p; exit $?' TERM; ./app app & p=$!; echo set >>events; wait`,
		ReadyEvents: []string{"app up", "set"}, ExpectedSignals: appGetsSIGTERM, ExpectedOrder: appDrains},
	{Name: "trap and wait past the escalation deadline", Script: `trap 'kill $p; wait $p; exit $?' TERM; ./app app -drain 8.5s & p=$!; echo set >>events; wait`,
		ReadyEvents: []string{"app up", "set"}, ExpectedSignals: appGetsSIGTERM, ExpectedOrder: appDrains},
	{Name: "trap and wait for another user", RequiresRoot: true, RequiredPrograms: []string{"setpriv"},
		Script:      `trap 'kill $p; wait $p; exit $?' TERM; /usr/bin/setpriv --reuid 65534 --regid 65534 --clear-groups ./app app & p=$!; echo set >>events; wait`,
		ReadyEvents: []string{"app up", "set"}, ExpectedSignals: appGetsSIGTERM, ExpectedOrder: appDrains},
	{Name: "trap without wait", Script: `trap 'kill $p; exit 0' TERM; ./app app & p=$!; echo set >>events; wait`,
		ReadyEvents: []string{"app up", "set"}, ExpectedOrder: []string{"app done"}},
	{Name: "trap sends USR1", Script: `trap 'kill -USR1 $p; wait $p; exit $?' TERM; ./app app -stop USR1 & p=$!; echo set >>events; wait`,
		ReadyEvents: []string{"app up", "set"}, ExpectedSignals: map[string]string{"app": "USR1"}, ExpectedOrder: []string{"app done"}},
	{Name: "trap behind a foreground app", Script: `trap 'sleep 0.3 && echo cleaned >>events' TERM; ./app app; true`,
		ExpectedSignals: appGetsSIGTERM, ExpectedOrder: []string{"app got TERM", "app done", "cleaned"}},
	{Name: "in-progress job", Script: `trap 'stop=1' TERM; until [ "$stop" ]; do ./app app -job; done`,
		IsJob: true, ExpectedSignals: map[string]string{"app": ""}, ExpectedOrder: []string{"app up", "app done"}},
	{Name: "tee", Script: `./app app 2>&1 | tee log`, ExpectedSignals: appGetsSIGTERM, ExpectedOrder: appDrains, ExpectsLastLineInLog: true, ExpectedStatus: 143},
	{Name: "exec into tee", Script: `exec > >(tee log); exec ./app app`, Shells: processSubstitutionShells, ExpectedSignals: appGetsSIGTERM, ExpectedOrder: appDrains, ExpectsLastLineInLog: true},
	{Name: "restart loop", Script: `while true; do ./app app; done`, ExpectedSignals: appGetsSIGTERM, ExpectedOrder: []string{"app up", "app done"}, ExpectedStatus: 143},
	{Name: "su", Script: `exec su nobody -s /bin/sh -c 'exec ./app app -drain 3s'`, RequiresRoot: true, RequiredPrograms: []string{"su"}, ExpectedSignals: appGetsSIGTERM, ExpectedOrder: appDrains},
	{Name: "subprocess", Script: `./app app -sub; true`, ReadyEvents: []string{"app up", "app-sub up"},
		ExpectedSignals: map[string]string{"app": "TERM", "app-sub": ""}, ExpectedOrder: []string{"app-sub done", "app done"}, ExpectedStatus: 143},
	{Name: "QUIT", Script: `./app app; echo bye >>events`, Signal: "QUIT", ExpectedSignals: map[string]string{"app": "QUIT"}, ExpectedOrder: []string{"app done"}, ForbiddenEvents: nextCommandEvent, ExpectedStatus: 143},
	{Name: "helper then exec", Script: `./app db & exec ./app app`, ReadyEvents: bothStarted, ExpectedSignals: bothGetSIGTERM, ExpectedOrder: appThenDB},

	{Name: "init scripts then exec of the arguments", ExpectedSignals: appGetsSIGTERM, ExpectedOrder: appDrains, Script: `
		set -e
		set -- ./app app
		mkdir init.d; echo 'export GREETING=hi' >init.d/10-env.sh
		for f in init.d/*.sh; do . "./$f"; done
		if [ "${1#-}" != "$1" ]; then set -- ./app "$@"; fi
		exec "$@"`},
	{Name: "helper then app without exec", Script: "./app db &\n./app app\necho bye >>events", ReadyEvents: bothStarted, ExpectedSignals: bothGetSIGTERM, ExpectedOrder: appThenDB, ForbiddenEvents: nextCommandEvent, ExpectedStatus: 143},
	{Name: "daemon then app", Script: "/usr/bin/setsid -f ./app db\nexec ./app app", RequiredPrograms: []string{"setsid"}, ReadyEvents: bothStarted, ExpectedSignals: bothGetSIGTERM, ExpectedOrder: appThenDB},
	{Name: "two services and wait", Script: "./app db &\n./app app &\nwait", ReadyEvents: bothStarted, ExpectedSignals: bothGetSIGTERM, ExpectedOrder: appDrains, ExpectedStatus: 143},
	{Name: "service then tail of its log", Script: ": >log\nnohup ./app app >>log 2>&1 &\necho set >>events\ntail -f log; true",
		ReadyEvents: []string{"app up", "set"}, ExpectedSignals: appGetsSIGTERM, ExpectedOrder: appDrains, ExpectsLastLineInLog: true, ExpectedStatus: 143},
	{Name: "trap stops two in order", ReadyEvents: []string{"app up", "db up", "set"}, ExpectedSignals: bothGetSIGTERM, ExpectedOrder: appThenDB, Script: `
		stop() { kill $app; wait $app; kill $db; wait $db; exit 0; }
		trap stop TERM INT
		./app db & db=$!
		./app app & app=$!
		echo set >>events
		while true; do sleep 1000 & wait $!; done`},
	{Name: "trap stops a daemon by its pid file", RequiredPrograms: []string{"setsid"}, ExpectedSignals: appGetsSIGTERM, ReadyEvents: []string{"app up", "set"},
		ExpectedOrder: []string{"app done", "cleaned"}, Script: `
		/usr/bin/setsid -f sh -c 'echo $$ >pid; exec ./app app'
		trap 'kill $(cat pid); while [ -e /proc/$(cat pid) ]; do sleep 0.05; done; echo cleaned >>events; exit 0' TERM
		echo set >>events
		while true; do sleep 1000 & wait $!; done`},
	{Name: "timestamps by a read loop", ExpectedSignals: appGetsSIGTERM, ExpectedOrder: appDrains, ExpectsLastLineInLog: true, ExpectedStatus: 143,
		Script: `./app app 2>&1 | while read -r line; do sleep 0.1; echo "$(date +%T) $line"; done | cat >log`},
	{Name: "config from a here-document", Script: "./app app <<EOF\nport 80\nEOF\necho bye >>events",
		ExpectedSignals: appGetsSIGTERM, ExpectedOrder: appDrains, ForbiddenEvents: nextCommandEvent, ExpectedStatus: 143},
	{Name: "logger on a named pipe", ExpectedSignals: map[string]string{"app": "TERM", "logger": ""}, ReadyEvents: []string{"app up", "logger up"},
		ExpectedOrder: []string{"app done", "logger eof", "logger done"}, ExpectsLastLineInLog: true, ExpectedStatus: 143,
		Script: "mkfifo fifo\n./app logger -read <fifo >log &\n./app app >fifo\ntrue"},
	{Name: "dump into upload", Script: `sleep 1000 | cat | ./app app -read -drain 0s; true`, ExpectedSignals: appGetsSIGTERM, ExpectedOrder: appDrains, ForbiddenEvents: []string{"app eof"}, ExpectedStatus: 143},
	{Name: "runuser around a script and tee", RequiresRoot: true, RequiredPrograms: []string{"runuser"}, ExpectedSignals: appGetsSIGTERM, ExpectedOrder: appDrains, ExpectsLastLineInLog: true, ExpectedStatus: 143,
		Script: `runuser -u nobody -- sh -c './app app -drain 2.5s; echo bye >>events' 2>&1 | tee log`, ForbiddenEvents: nextCommandEvent},
	{Name: "under timeout", Script: `/usr/bin/timeout --foreground 1000 ./app app; echo bye >>events`, RequiredPrograms: []string{"timeout"},
		ExpectedSignals: appGetsSIGTERM, ExpectedOrder: appDrains, ForbiddenEvents: nextCommandEvent, ExpectedStatus: 143},
	{Name: "subshell in a directory", Script: `./app db & (cd . && ./app app; echo bye >>events); true`, ReadyEvents: bothStarted, ExpectedSignals: bothGetSIGTERM, ExpectedOrder: appThenDB, ForbiddenEvents: nextCommandEvent, ExpectedStatus: 143},
	{Name: "EXIT trap stops the helper", Shells: []string{"bash"}, ReadyEvents: bothStarted, ExpectedOrder: []string{"app got TERM", "app done", "cleaned", "db done"}, ExpectedSignals: appGetsSIGTERM, ExpectedStatus: 143,
		Script: "./app db & db=$!\ntrap 'echo cleaned >>events; kill $db; wait $db' EXIT\n./app app\necho bye >>events", ForbiddenEvents: nextCommandEvent},
	{Name: "INT-only trap", Signal: "INT", ReadyEvents: []string{"app up", "set"}, ExpectedSignals: map[string]string{"app": "USR1"}, ExpectedOrder: []string{"app done"},
		Script: `trap 'kill -USR1 $p; wait $p; exit $?' INT; ./app app -stop USR1 & p=$!; echo set >>events; wait`},
	{Name: "trap behind an app that reads nothing", Script: `trap 'echo cleaned >>events' TERM; ./app app </dev/null; true`,
		ExpectedSignals: appGetsSIGTERM, ExpectedOrder: []string{"app done", "cleaned"}},
	{Name: "trap with job control on", Shells: []string{"bash"}, Script: `set -m; trap 'echo cleaned >>events' TERM; ./app app; true`,
		ExpectedSignals: appGetsSIGTERM, ExpectedOrder: []string{"app done", "cleaned"}},
	{Name: "trap behind a long sleep", ReadyEvents: []string{"app up", "set"}, ExpectedSignals: appGetsSIGTERM, ExpectedOrder: appDrains,
		Script: `trap 'kill $p; wait $p; exit 0' TERM; ./app app -drain 2.5s & p=$!; echo set >>events; while :; do sleep 1000; done`},
	{Name: "helper then app in its own session", Script: "./app db &\n/usr/bin/setsid ./app app\ntrue", RequiredPrograms: []string{"setsid"}, ReadyEvents: bothStarted, ExpectedSignals: bothGetSIGTERM, ExpectedOrder: appThenDB, ExpectedStatus: 143},
	{Name: "the script itself reads the output", Shells: []string{"bash", "zsh"}, ExpectedSignals: appGetsSIGTERM, ExpectedOrder: appDrains, ExpectsLastLineInLog: true, ExpectedStatus: 143,
		Script: `while read -r line; do echo "$line" >>log; done < <(exec ./app app); sleep 1000`},
	{Name: "output captured", Script: `out=$(./app app); echo bye >>events`, ExpectedSignals: appGetsSIGTERM, ExpectedOrder: appDrains, ForbiddenEvents: nextCommandEvent, ExpectedStatus: 143},
	{Name: "EXIT trap around a function into tee", Shells: []string{"bash"}, ExpectedSignals: appGetsSIGTERM, ExpectedOrder: []string{"app done", "cleaned"}, ExpectsLastLineInLog: true, ForbiddenEvents: nextCommandEvent, ExpectedStatus: 143,
		Script: "trap 'echo cleaned >>events' EXIT\nmain() { ./app app; echo bye >>events; }\nmain 2>&1 | tee log"},
}

// ListViolations returns the differences between a run's events and log and the expectations of w.
func (w Wrapper) ListViolations(events []string, log string) (violations []string) {
	for app, expected := range w.ExpectedSignals {
		if actual := ListReceivedSignals(events, app); actual != expected {
			violations = append(violations, fmt.Sprintf("%s got %q, expected %q", app, actual, expected))
		}
	}
	if !IsInOrder(events, w.ExpectedOrder) {
		violations = append(violations, fmt.Sprintf("expected once each and in order: %q", w.ExpectedOrder))
	}
	for _, event := range w.ForbiddenEvents {
		if slices.Contains(events, event) {
			violations = append(violations, fmt.Sprintf("unexpected event %q", event))
		}
	}
	if w.ExpectsLastLineInLog && !strings.Contains(log, "app last line") {
		violations = append(violations, "the app's last line is not in the log")
	}
	return violations
}

// ListReceivedSignals returns the space-separated names of the signals that app received.
func ListReceivedSignals(events []string, app string) string {
	var names []string
	for _, event := range events {
		if name, ok := strings.CutPrefix(event, app+" got "); ok {
			names = append(names, name)
		}
	}
	return strings.Join(names, " ")
}

// IsInOrder reports whether each expected event occurred once, in the given order.
func IsInOrder(events, expected []string) bool {
	return slices.Equal(expected, slices.DeleteFunc(slices.Clone(events), func(event string) bool { return !slices.Contains(expected, event) }))
}
