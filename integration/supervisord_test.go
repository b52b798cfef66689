package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// recordRun runs a supervisord file until its programs have started startCount times, and returns their records.
func (b *sandbox) recordRun(program, file string, startCount int) string {
	directory := b.getPath(program + ".records")
	b.requireNoError(os.Mkdir(directory, 0o777))
	b.requireNoError(os.Chmod(directory, 0o777))
	readRecords := func() (text string) {
		entries, _ := os.ReadDir(directory)
		for _, entry := range entries {
			text += entry.Name() + "\n" + b.readFile(program+".records/"+entry.Name())
		}
		return text
	}
	b.env = []string{"RECORD_DIRECTORY=" + directory, "PATH=" + b.getPath("bin") + ":" + binDirectory + ":" + searchPath, "WORKER_OPTIONS=--pool 'a b'", "LC_CTYPE=C.UTF-8"}
	b.startCommand(program, "-n", "-c", file)
	b.waitUntil(fmt.Sprint(startCount, " starts under ", program), func() bool { return strings.Count(readRecords(), "\nstart ") >= startCount })
	b.sendSIGTERM().assertExitStatus(0)
	return readRecords()
}

func TestSupervisordFilesMeanTheSame(t *testing.T) {
	requireRoot(t)
	requirePrograms(t, "supervisord")
	files, _ := filepath.Glob("testdata/supervisord/*.conf")
	assertEqual(t, "files", len(files), 10)
	for _, path := range files {
		file := filepath.Base(path)
		t.Run(file, func(t *testing.T) {
			b := newParallelSandbox(t)
			b.copyDirectory("integration/testdata/supervisord")
			b.requireNoError(os.Mkdir(b.getPath("bin"), 0o755))
			for _, name := range []string{"php", "server", "worker"} {
				b.writeFile("bin/"+name, b.readFile("record"))
			}
			var startCount int
			fmt.Sscanf(b.readFile(file), "; starts: %d", &startCount)
			if actual, expected := b.recordRun("curfew", file, startCount), b.recordRun("supervisord", file, startCount); actual != expected {
				t.Errorf("under curfew:\n%s\nunder supervisord:\n%s", actual, expected)
			}
		})
	}
}

func TestSupervisordFileStopsByPriorityAndRole(t *testing.T) {
	b := newParallelSandbox(t)
	b.runOnHost("ln", "-s", "app", "redis-server").assertResult(0)
	b.writeFile("supervisord.conf", `[program:cache]
command=./redis-server cache
priority=999
[program:db]
command=./redis-server db
[program:worker]
command=./app worker-%(process_num)d
process_name=%(program_name)s_%(process_num)02d
numprocs=2
[program:base]
command=./app base
priority=1
[program:init]
command=true
startsecs=0
[program:broken]
command=false
startretries=0
[eventlistener:exit]
command=quit`)
	b.startCurfew("-n").waitForEvents("cache up", "db up", "worker-0 up", "worker-1 up", "base up").waitForStderr(`ignoring \[eventlistener:exit\]`, "broken exited .* giving up", "init exited")
	b.runControlCommand("health").assertResult(1, `\Acurfew: not ready: broken is failed\n\z`)
	b.runControlCommand("restart", "worker:*").assertResult(0)
	b.waitForEventCount("worker-0 up", 2).waitForEventCount("worker-1 up", 2).writeFile("events", "")
	b.sendSIGTERM().assertExitStatus(0).assertEventOrder("worker-1 done", "cache got TERM", "cache done", "base got TERM", "base done", "db got TERM")
}

func TestSupervisordFileErrors(t *testing.T) {
	b := newParallelSandbox(t)
	for text, expected := range map[string]string{
		"[fcgi-program:a]\ncommand=x":                                              `\[fcgi-program:a\]: curfew opens no FastCGI socket`,
		"[program:a]\nuser=x":                                                      `\[program:a\]: has no command`,
		"[program:a]\ncommand=date +%s":                                            `a.ini:2: \[program:a\]: command: % does not begin`,
		"[program:a]\ncommand=x %(ENV_NOPE)s":                                      "variable NOPE, which is not set",
		"[program:a]\ncommand=sh -c 'a ; b'":                                       "quote is never closed",
		"[program:a]\ncommand=x\nnumprocs=2":                                       "numprocs needs a process_name",
		"[program:a]\ncommand=x\nautorestart=maybe":                                "expected true, false or unexpected",
		"[program:a]\ncommand=x\nenvironment=A=b c":                                `environment: expected KEY="value"`,
		"[program:a]\ncommand=x\n--flag":                                           "a.ini:3: not .section. or key=value",
		"[program:a]\ncommand=x\nenvironment=A= B=2":                               `environment: expected KEY="value"`,
		"[program:a]\ncommand=x\nautostart=":                                       "autostart: expected true or false",
		"[program:a]\ncommand=x\nautostart=2\n[program:b]":                         `\[program:b\]: has no command`,
		"[include]\nfiles=absent/*":                                                "no file matches",
		"command=x":                                                                "before any section",
		"[group:g\"]\nprograms=a\n[program:a]\ncommand=x":                          `the name "g\\"" is empty or has`,
		"[group:g]\nprograms=a":                                                    `there is no \[program:a\]`,
		"[program:a]\ncommand=x\nnumprocs=999999999\nprocess_name=%(process_num)s": "more than the limit of 1000",
	} {
		b.writeFile("a.ini", text)
		b.runOnHost("curfew", "check", "-c", "a.ini").assertResult(2, expected)
	}
	b.writeFile("a.ini", "[program:a]\ncommand=true\nautorestrt=true")
	b.runOnHost("curfew", "check", "-c", "a.ini").assertResult(0, `a.ini:3: .* ignoring autorestrt; did you mean "autorestart"`)
	b.writeFile("a.ini", "[supervisord]\nenviroment=A=1\nminfds=4096\n[include]\nfile=x\n[group:g]\nprogram=a\n[program:a]\ncommand=true")
	b.runOnHost("curfew", "check", "-c", "a.ini").assertResult(0, "ignoring enviroment", "ignoring minfds", "ignoring file", "ignoring program")
	b.writeFile("own.conf", formatChildTOML("web", ""))
	b.runOnHost("curfew", "check", "-c", "own.conf").assertResult(0, "is valid: 1 child")
}

func TestSupervisordFileIdioms(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("site[1]/supervisord.conf", "[supervisord]\npidfile=main.pid\n[DEFAULT]\nprocess_name=p%(process_num)d\n[include]\nfiles=*.ini")
	b.writeFile("site[1]/a.ini", `[program:a]
command=sh -c 'echo $A$B$C$D >>events && kill $(cat main.pid) && exec sleep 1000'
numprocs=2
environment=A="1";B=2;C="3" \
  D="4";
startretries=999999999999999999999999
stopwaitsecs=9999999
priority=9999999999
exitcodes=
stdout_logfile=log
stdout_logfile_maxbytes=-1
stdout_logfile_backups=-1`)
	b.startCurfew("-c", "site[1]/supervisord.conf").waitForEvents("1234").waitForStderr("got TERM").waitForExit()
	b.runOnHost("test", "-e", "main.pid").assertResult(1)
}

func TestPHPExample(t *testing.T) {
	requirePrograms(t, "nginx", "php-fpm8.2", "php", "redis-server", "redis-cli")
	for _, file := range []string{"curfew.toml", "supervisord.conf"} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			c := newContainer(t)
			c.copyDirectory("examples/php")
			c.startContainer("-p 127.0.0.1::8080 -v /etc/php:/etc/php:ro --tmpfs /run/php -e REPORT_INTERVAL=1", "curfew", "-c", file)
			url := c.getPublishedURL("8080")
			c.waitForResponse(url, "200")
			c.waitForEvents("report began")
			c.execInContainer("redis-cli", "rpush", "jobs", "1", "2", "3", "4", "5", "6").assertResult(0)
			response := startHTTPGet(url + "/?slow")
			c.waitForEvents("request began", "job 1 began", "job 2 began", "job 3 began")
			c.runDocker("kill", "-s", "TERM", c.name).assertResult(0)
			c.waitForEventCount("worker is stopping", 3).writeFile("finish", "")
			c.stopContainer().assertExitStatus(0)
			assertEqual(t, "response", response(), "200 thanks")
			c.waitForEvents("job 1 done", "job 2 done", "job 3 done").assertEventOrder("report began", "report done").assertNoEvents("job 4 began")
		})
	}
}
