package shell

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
)

func parseText(text string) *Script {
	files := map[string]string{"/app/functions.sh": "stop() { kill $p; }; main() { job; exec app; }", "loop.sh": ". loop.sh"}
	return Parse(text, &Invocation{File: "/app/start.sh", Parameters: []string{"run", "-x"}, ReadFile: func(name string) string { return files[name] }})
}

func TestCommandContext(t *testing.T) {
	// Each expectation describes the command "job".
	for text, expected := range map[string]string{
		"job; echo done":                            "followup=0",
		"job; rm lock":                              "followup=1",
		"job || exit 1; exec app":                   "followup=2",
		"if a; then job; else app; fi":              "followup=0",
		"if a; then job; exit; fi; app":             "followup=0",
		"f() { job; }; f; app":                      "followup=2",
		"for i in 1 2; do job; done":                "followup=2 loop",
		"job & app":                                 "followup=0 background",
		"CMD='job -v'; nohup $CMD &":                "followup=0 background",
		"while true; do job; sleep 1m; done":        "followup=0 loop endless timer=1m0s",
		"while sleep 5; do job || break; done":      "followup=0 loop wait polling timer=5s",
		"until job; do sleep 1; done":               "followup=0 loop wait polling",
		"until job; do sleep 1; done; migrate":      "followup=2 loop wait polling",
		"initdb; until job; do sleep 1; done; load": "followup=2 loop wait",
		`. "$(dirname "$0")/functions.sh"; main`:    "followup=2",
		"job; . absent.sh":                          "followup=0",
		"job; . $HOOK":                              "followup=2",
		"eval job; echo $(date)":                    "followup=0",
		"for i in 1 2; do job; sleep 1; done":       "followup=2 loop wait",
		"ls | while read f; do job; done":           "followup=2 loop upstream=ls",
		". loop.sh; job":                            "followup=0",
		"db & job; wait $!":                         "followup=1",
		"job & wait; exec app":                      "followup=0 background joined",
		"job & p=$!; db & wait $p; exec app":        "followup=0 background joined",
		"job & db & p=$!; wait $p; exec app":        "followup=0 background",
		"job & db & wait $!; exec app":              "followup=0 background",
		"job & db & wait -n; cleanup":               "followup=0 background",
		"cat <<E\nDon't\nE\ndump | job":             "followup=0 upstream=dump",
		"run=true; while $run; do job; done; flush": "followup=2 loop",
	} {
		job := MatchProcess(parseText(text).Commands, []string{"job"}, []string{"job", "-v"}).Commands[0]
		actual := fmt.Sprint("followup=", job.Followup)
		for _, fact := range []struct {
			holds bool
			text  string
		}{
			{job.Background, "background"}, {job.InLoop, "loop"}, {job.InEndlessLoop, "endless"}, {job.InWaitLoop, "wait"},
			{job.IsPolling, "polling"}, {job.WaitFollowup == RealWork, "joined"},
			{job.TimerInterval > 0, fmt.Sprint("timer=", job.TimerInterval)},
		} {
			if fact.holds {
				actual += " " + fact.text
			}
		}
		if job.Upstream != nil {
			actual += " upstream=" + job.Upstream.Program()
		}
		if actual != expected {
			t.Errorf("%q: got %q, expected %q", text, actual, expected)
		}
	}
}

func TestLastCommands(t *testing.T) {
	for text, expected := range map[string]string{
		"a; b; exit $?":                             "b",
		`a & exec "$@"`:                             "run",
		`set -- c "$@"; exec "$@"`:                  "c",
		"a; if x; then b; else c; fi":               "b c",
		"a & until b; do sleep 1; done; sleep 1":    "a",
		"cd /x && A=1 exec env B=2 app | tee log":   "app",
		`if [ $1 = x ]; then exec a; fi; b`:         "b a",
		"case $1 in x) a;; esac; version=$(b); c &": "c",
	} {
		var programs []string
		for _, command := range parseText(text).LastCommands {
			programs = append(programs, command.Program())
		}
		if actual := strings.Join(programs, " "); actual != expected {
			t.Errorf("%q: got %q, expected %q", text, actual, expected)
		}
	}
}

func TestTraps(t *testing.T) {
	for text, expected := range map[string]Trap{
		"trap 'exit 0' SIGTERM": {Exits: true, IsInert: true},
		`trap 'echo "$(date)"; rm -f app.pid' TERM; a; b & echo $! >app.pid; wait`: {IsInert: true},
		"trap 'rm running' TERM; a & wait":                                         {},
		"trap 'echo stop >&3' TERM; a & wait":                                      {},
		"trap : TERM; a & wait; actl stop":                                         {},
		"trap 'redis-cli shutdown' TERM":                                           {RunsPrograms: true},
		"trap 'kill $(cat a.pid) $p' TERM; b & p=$!":                               {Kills: KillsPIDs, JobCount: 2},
		"trap 'pkill -P $$' TERM":                                                  {Kills: KillsPIDs},
		". /app/functions.sh; a & p=$!; trap stop TERM":                            {Kills: KillsJobs, JobCount: 1},
		`a & p=$!; trap "kill -USR1 $p; wait $p" 15`:                               {Kills: KillsJobs, JobCount: 1},
		"trap stop TERM; stop() { kill $a $b; }; a=$!; b=$!":                       {Kills: KillsJobs, JobCount: 2},
		`pids="$pids $!"; trap 'kill $pids' TERM`:                                  {Kills: KillsPIDs},
		"trap 'kill $(cat pid); exit' TERM":                                        {Kills: KillsPIDs, Exits: true},
		"trap 'kill 0' TERM":                                                       {Kills: KillsAny, Exits: true},
		"trap 'kill -0 $p; nginx -s quit' TERM":                                    {RunsPrograms: true},
		"trap 'stop=1' TERM; a & p=$!; wait; kill $p":                              {Kills: KillsJobs, JobCount: 1},
		"trap exit TERM; trap 'pkill app' EXIT":                                    {Kills: KillsAny, Exits: true},
		". lib.sh; trap on_term TERM":                                              *UnknownTrap,
		"cat <<E\nit's\nE\ntrap 'kill -s TERM -- -$$' INT TERM":                    {Kills: KillsAny},
	} {
		actual := *parseText(text).GetTrap(syscall.SIGTERM)
		actual.Commands = nil
		actual.targets = nil
		actual.SelectsProcesses = expected.SelectsProcesses // The entrypoint cases cover it.
		if fmt.Sprint(actual) != fmt.Sprint(expected) {
			t.Errorf("%q: got %+v, expected %+v", text, actual, expected)
		}
	}
}

func TestParseInvocation(t *testing.T) {
	for commandLine, expected := range map[string]string{
		"/bin/bash -eo pipefail -c text name a": "&{bash text  [a] true <nil>}",
		"busybox ash --login start.sh -c x":     "&{ash  start.sh [-c x] false <nil>}",
		"-sh":                                   "&{sh   [] false <nil>}",
		"python3 -c text":                       "<nil>",
	} {
		if actual := fmt.Sprint(ParseInvocation(strings.Fields(commandLine))); actual != expected {
			t.Errorf("%q: got %s", commandLine, actual)
		}
	}
}

func TestExponentialScriptIsRejected(t *testing.T) {
	if parseText("f() { "+strings.Repeat("f; ", 100)+"}; f") != nil {
		t.Error("the analysis was not bounded")
	}
}

func TestScriptIsAnalyzedAloneIfItsLibraryIsTooLarge(t *testing.T) {
	readLibrary := func(string) string { return "f() { " + strings.Repeat("f; ", 100) + "}" }
	if script := Parse(". lib.sh; f; app", &Invocation{ReadFile: readLibrary}); script == nil || !script.RunsDynamicCode || !script.HasCommand("app") {
		t.Errorf("got %+v", script)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("trap 'a\n# b' INT \"TERM\" # it's\nf() { x=$1$x; cat <<E 2>&1 &\nE\n}; while f \"$@\"; do kill -s; sleep; done")
	f.Fuzz(func(t *testing.T, text string) {
		script := parseText(text)
		if script == nil {
			return
		}
		for _, command := range script.Commands {
			if len(command.Words) == 0 {
				t.Fatal("a command has no word")
			}
		}
		FindRequiredProgram([]string{Path, "-c", text})
	})
}

func TestFindSimpleCommand(t *testing.T) {
	for text, expected := range map[string]string{
		" bundle exec puma -C config/puma.rb # note": "bundle,exec,puma,-C,config/puma.rb",
		"exec ./app --port=80":                       "./app,--port=80",
		"app -p $PORT":                               "",
		"A=1 app":                                    "",
		"app >log":                                   "",
		"app &":                                      "",
		"app; other":                                 "",
		"app | cat":                                  "",
		"app *.txt":                                  "",
		"app ~/a":                                    "",
		"! app":                                      "",
		"echo -e a":                                  "",
		"exec -a name app":                           "",
		"":                                           "",
	} {
		if actual := strings.Join(FindSimpleCommand([]string{Path, "-c", text}), ","); actual != expected {
			t.Errorf("%q: got %q", text, actual)
		}
	}
}
