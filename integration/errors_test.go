package integration

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

func TestUsageErrors(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("ok.toml", formatShellChildTOML("web", "touch started")+formatShellChildTOML("off", "true", "enabled = false"))
	b.writeFile("supervisord.cfg", "[program:web]")
	for line, expected := range map[string]string{
		"--":                                   "nothing follows --",
		"--grce 1 true":                        "unknown option --grce; did you mean --grace?",
		"--zzz true":                           "unknown option --zzz; see curfew --help",
		"--grace":                              "--grace needs a value",
		"--grace -- true":                      "--grace needs a value",
		"--quiet=1 true":                       "--quiet takes no value",
		"--grace soon true":                    `--grace: expected a duration such as "1m30s" or a number of seconds`,
		"--stop-signal TREM true":              `--stop-signal: unknown signal "TREM"; did you mean "TERM"?`,
		"--stop-signal none true":              "leaves the stop to pre_stop",
		"--stop-on KILL true":                  "--stop-on: curfew cannot act on KILL",
		"--rewrite TERM true":                  "--rewrite: expected FROM:TO",
		"--follow nevr true":                   `did you mean "never"?`,
		"--ok-exit 256 true":                   "expected an integer from 0 to 255",
		"--health-listen nowhere true":         "expected an address",
		"--env-file absent true":               "cannot read absent: no such file",
		"--json true":                          "--json is for plan and status",
		"--only a true":                        "--only chooses among a config's children",
		"-c absent.toml":                       "cannot read absent.toml: no such file or directory; check the path",
		"-c ok.toml --grace 1":                 "--grace is for a COMMAND",
		"-c ok.toml --only wbe":                `--only: there is no child "wbe"; did you mean "web"?`,
		"-c ok.toml --only off":                `"off" is not enabled`,
		"-c ok.toml --only ,":                  "--only needs a child's name",
		"--stop-on , true":                     "--stop-on: is empty",
		"logs -fn 5":                           "unknown option -fn; see curfew --help",
		"check ok.toml":                        "name a config with -c",
		"restart":                              "usage: curfew restart [-c PATH] NAME",
		"signal HUP":                           "usage: curfew signal [-c PATH] SIG NAME",
		"-c ok.toml chek":                      `"chek" is neither a subcommand nor a program; did you mean check?`,
		"help":                                 "use --help",
		"start":                                "to start everything, run curfew with no subcommand",
		"drill -- true":                        "a drill needs a config",
		"-f ok.toml":                           "name a config or a Procfile with -c",
		"-c supervisord.cfg":                   `See "Moving to curfew"`,
		"stop --grace 1":                       "stop takes only -c",
		"-g -- true":                           "use --stop-target all",
		"-s -- true":                           "always a subreaper",
		"-e 143 -- true":                       "use --ok-exit",
		"-r 15:3 true":                         "use --rewrite",
		"-c -- true":                           "use --stop-target main",
		"--single-child true":                  "use --stop-target main",
		"--stop-timeout 5 --stop-delay 5 true": "--stop-delay: 5s leaves the children no time within the stop_timeout of 5s",
	} {
		b.runOnHost(append([]string{"curfew"}, strings.Fields(line)...)...).assertResult(2, "^curfew: .*"+regexp.QuoteMeta(expected))
	}
	b.runOnHost("CURFEW_GRACE=soon", "curfew", "true").assertResult(2, "^curfew: CURFEW_GRACE: expected a duration")
	b.runOnHost("test", "-e", "started").assertResult(1)
}

func TestConfigErrors(t *testing.T) {
	b := newParallelSandbox(t)
	web := func(keys ...string) string { return formatShellChildTOML("web", "touch started", keys...) }
	for _, test := range []struct{ config, expected string }{
		{web("grce = 1"), `: child "web": unknown key "grce"; did you mean "grace"?`},
		{web("directory = '/'"), `: child "web": unknown key "directory"; curfew's key for that is dir`},
		{web("stop_timeout = 1"), `: child "web": unknown key "stop_timeout"; it is a top-level key, so move it above`},
		{"grace = 1" + web(), `: unknown key "grace"; it is a child's key`},
		{"stop_timout = 1" + web(), `: unknown key "stop_timout"; did you mean "stop_timeout"?`},
		{web("ready = { tpc = 1 }"), `: child "web": unknown key "ready.tpc"; did you mean "tcp"?`},
		{web("grace = 10s"), `:5: not valid TOML: `},
		{web(`user = “me”`), `:5: not valid TOML: `},
		{web("grace = true"), `: child "web": grace: expected a duration`},
		{web("grace = -1"), `: child "web": grace: expected a duration`},
		{web(`once = "maybe"`), `: child "web": once: expected true or false, got "maybe"`},
		{web(`restart = "on_failure"`), `: child "web": restart: unknown value "on_failure"; did you mean "on-failure"?`},
		{web(`max_restarts = 1.5`), `: child "web": max_restarts: expected an integer`},
		{web(`stop_signal = 99`), `: child "web": stop_signal: unknown signal "99"`},
		{web(`stop_signal = "none"`), `: child "web": stop_signal "none" leaves the stop to pre_stop, and there is none`},
		{web(`signals = { TERM = "QUIT" }`), `: child "web": signals: TERM means stop`},
		{web(`env = ["A=1"]`), `: child "web": env: expected a table such as`},
		{web(`env = { "A=B" = "1" }`), `: child "web": env: "A=B" cannot be the name of a variable`},
		{web(`env = { PYTHON = 3.10, RATE = 0.5 }`), `: child "web": env.PYTHON: a number would be passed as 3.1`},
		{web(`replicas = "${NOPE}"`), `: child "web": replicas: ${NOPE} is not set`},
		{web(`schedule = "*-5 * * * *"`), `: child "web": schedule: "*-5 * * * *" is not valid`},
		{web(`enabled = "${NOPE:-true}"`, `once = "maybe"`, `env = { A = "${NOPE:-once}" }`), `: child "web": once: expected true or false`},
		{web(`dir = "a\u0000"`), `: child "web": dir: contains a NUL`},
		{web(`dir = "${NOPE}"`), `: child "web": dir: ${NOPE} is not set; set it, or give a default`},
		{web(`dir = "${NOPE:?ask ops}"`), `: child "web": dir: ${NOPE} is not set: ask ops`},
		{web(`dir = "${A"`), `: child "web": dir: ${ does not begin ${NAME}`},
		{web(`ready = {}`), `: child "web": ready: probe type is missing; set one of tcp, unix, http, exec, file or notify`},
		{web(`ready = { tcp = 1, file = "x" }`), `: child "web": ready: has tcp and file; keep one`},
		{web(`ready = { tcp = "localhost" }`), `: child "web": ready.tcp: expected an address`},
		{web(`ready = { http = "https://x" }`), `: child "web": ready.http: expected a URL`},
		{web(`live = { file = "x" }`), `: child "web": unknown key "live.file"`},
		{web("once = true", `restart = "always"`), `: child "web": a job with once = true cannot have restart`},
		{web("once = true", `ready = { tcp = 1 }`), `: child "web": a job with once or schedule is ready when it exits 0`},
		{web(`after = "wbe"`), `: child "web": after: there is no child "wbe"; did you mean "web"?`},
		{web(`after = "b"`) + formatChildTOML("b", "", `after = "web"`), `: child "web": after makes a cycle, web -> b -> web`},
		{web() + web(), `: child "web": the name "web" is used twice`},
		{formatChildTOML("main", ""), `: child "main": a name is letters`},
		{formatShellChildTOML("a b", "true"), `: child "a b": a name is letters`},
		{"[[child]]\ncommand = 'true'", `: child 1: has no name`},
		{"[[child]]\nname = 'a'", `: child "a": has no command`},
		{"[[child]]\nname = 'a'\ncommand = []", `: child "a": command: is empty`},
		{"child = 3", `: child: expected a [[child]] table, got 3`},
		{"", `: nothing to run; add a [[child]]`},
		{`stop_order = ["web"]` + web() + formatChildTOML("db", ""), `: stop_order: leaves out db`},
		{`stop_order = ["web", "web"]` + web(), `: stop_order: names "web" twice`},
		{`stop_order = ["web", "x"]` + web(), `: stop_order: there is no child "x"`},
		{"stop_timeout = 0" + web(), `: stop_timeout: expected a duration`},
		{"stop_timeout = 10\nstop_delay = 9.5" + web(), `: stop_delay: 9.5s leaves the children no time`},
		{"\xff\xfea\x00", `: contains NUL bytes, as UTF-16 does; save it as UTF-8`},
	} {
		b.writeFile("bad.toml", test.config)
		b.runOnHost("curfew", "-c", "bad.toml").assertResult(2, `\Acurfew: bad\.toml`+regexp.QuoteMeta(test.expected)+`.*\n\z`)
	}
	b.runOnHost("test", "-e", "started").assertResult(1)
}

func TestProcfileAndEnvFileErrors(t *testing.T) {
	b := newParallelSandbox(t)
	for _, test := range []struct{ procfile, dotenv, expected string }{
		{"a: touch started\n\nno colon", "", `Procfile:3: not "name: command"`},
		{"a: touch started\nb:", "", `Procfile:2: "b" has no command`},
		{"a: touch started\na: true", "", `Procfile:2: the name "a" is used twice`},
		{"curfew: true", "", `Procfile:1: the name "curfew" is reserved`},
		{"a: touch started", "A='1\n2'\nsome words", `.env:3: not NAME=value`},
		{"a: touch started", "A=1\nB=\"secret\nC=2", `.env:2: the quote that opens the value of B is never closed`},
		{"a: touch started", "A='x' y", `.env:1: text follows the closing quote of A`},
		{"a: touch started", "A=se${cret", `.env:1: ${ does not begin`},
		{"a: touch started", "PORT=web", `PORT: expected an integer`},
	} {
		b.writeFile("Procfile", test.procfile)
		b.writeFile(".env", test.dotenv)
		if r := b.runOnHost("curfew").assertResult(2, regexp.QuoteMeta(test.expected)); strings.Contains(r.output, "cret") {
			t.Errorf("a secret is in %q", r.output)
		}
	}
	b.runOnHost("test", "-e", "started").assertResult(1)
}

func TestCheck(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("curfew.toml", "log = 'jsno'"+formatChildTOML("a", "", "grce = 1", "restart = 3")+formatChildTOML("b", "", "after = 'c'"))
	b.runOnHost("curfew", "check").assertResult(2, `\A(curfew: curfew.toml: .*\n){4}\z`, "jsno", "grce", "restart", `no child "c"`)

	b.writeFile("curfew.toml", "\ufeff"+strings.ReplaceAll(formatShellChildTOML("a", "no-such-program --flag", `user = "no-such-user"`)+
		formatChildTOML("b", "", `dir = "no-such-dir"`)+formatShellChildTOML("c", "cd / && A=1 true", `pre_stop = ["./events"]`), "\n", "\r\n"))
	b.runOnHost("curfew", "check").assertResult(0, `\A(curfew: warning: .*\n){4}curfew.toml is valid: 3 children\n\z`,
		`child "a": .*no-such-program`, `child "a": .*no-such-user`, `child "b": .*no-such-dir`, `child "c": .*no execute bit`)
}

// Each input must be rejected within a limit on memory and CPU time.
func TestLimits(t *testing.T) {
	b := newSandbox(t)
	children := func(n int) string {
		var text strings.Builder
		for i := range n {
			text.WriteString(formatShellChildTOML(fmt.Sprint("c", i), "true"))
		}
		return text.String()
	}
	exponentialEnvFile := "A0=0123456789\n"
	for i := range 60 {
		exponentialEnvFile += fmt.Sprintf("A%d=${A%d}${A%[2]d}\n", i+1, i)
	}
	for _, test := range []struct {
		file, text string
		status     int
		expected   string
	}{
		{"a.toml", children(1000), 0, "1000 children"},
		{"a.toml", children(1001), 2, "more than the limit of 1000 children"},
		{"a.toml", children(1) + strings.Repeat("#", 1<<20), 2, "larger than the limit of 1 MiB"},
		{"a.toml", "a = " + strings.Repeat("[", 1e6), 2, "a.toml:1: nested more than 32 deep"},
		{"a.toml", strings.Repeat("a.", 4e5) + "a = 1", 2, "nested more than 32 deep"},
		{"a.toml", formatChildTOML("a", "", `dir = "`+strings.Repeat("${A:-", 1e5)+`"`), 2, "nested more than 32 deep"},
		{"a.toml", formatShellChildTOML("a", strings.Repeat("[ a.b ", 100)), 0, "1 child"},
		{"Procfile", strings.Repeat("a: true\n", 1e5), 2, "more than the limit of 1000 children"},
		{"Procfile", strings.Repeat("x\n", 5e5), 2, "and 101 more errors"},
		{"e.env", exponentialEnvFile, 2, "variables expand to more than 8 MiB"},
		{"e.env", strings.Repeat("A=1\n", 2.5e5), 0, "valid"},
		{"/dev/zero", "", 2, "larger than the limit of 1 MiB"},
	} {
		args := []string{"-c", test.file}
		if test.text != "" {
			b.writeFile(test.file, test.text)
		}
		if test.file == "e.env" {
			args = []string{"--env-file", test.file, "--", "true"}
		}
		b.runOnHost(append([]string{"sh", "-c", `ulimit -t 10 && ulimit -d 500000 && exec curfew check "$@"`, "sh"}, args...)...).assertResult(test.status, test.expected)
	}
}

func TestSyntaxErrorsNameTheFix(t *testing.T) {
	b := newParallelSandbox(t)
	for text, expected := range map[string]string{"once = True": "write true", "once =\u00a0true": "no-break space"} {
		b.writeFile("curfew.toml", text)
		b.runOnHost("curfew", "check").assertResult(2, "curfew.toml:1: .*"+expected)
	}
}

func TestCheckRejectsAChildsInvalidEnvFile(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("own.env", "A='open")
	b.writeFile("curfew.toml", formatChildTOML("web", "", "env_file = 'own.env'"))
	b.runOnHost("curfew", "check").assertResult(2, `child "web": .*own.env:1`)
	b.writeFile("own.env", "A=${PASSWORD:?}")
	b.runOnHost("curfew", "check").assertResult(0, `warning: .*PASSWORD. is not set`)
}

func TestUnrelatedValuesAreNotRejectedOrRedacted(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("curfew.toml", `env = { RATE = 0.1, HOST = "192.168.0.10", URL = "redis://:${PW}@cache", LOG = "${LEVEL}" }`+formatChildTOML("redis", "", "log_file = '/absent/error.log'"))
	b.runOnHost("PW=secret", "LEVEL=ERROR", "curfew", "check").assertResult(0, `child "redis": log_file: cannot open /absent/error.log`)
}
