package integration

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestReplicas(t *testing.T) {
	b := newParallelSandbox(t)
	b.env = []string{"N=2"}
	b.startWithConfig(formatChildTOML("db", "") + `
[[child]]
name = "worker"
command = ["sh", "-c", "exec ./app w$CURFEW_REPLICA-${CURFEW_REPLICA} -drain-until-file"]
replicas = "${N:-3}"` + formatChildTOML("none", "", "replicas = 0"))
	b.waitForEvents("w1-1 up", "w2-2 up").runControlCommand("status").assertResult(0, `db .*\nworker\.1 +running.*\nworker\.2 +running.*\n\z`)
	b.runControlCommand("signal", "HUP", "worker").assertResult(0)
	b.runControlCommand("signal", "USR1", "worker.2", "db").assertResult(0)
	b.waitForEvents("w1-1 got HUP", "w2-2 got HUP", "w2-2 got USR1", "db got USR1").sendSIGTERM().waitForEvents("w1-1 got TERM", "w2-2 got TERM")
	b.unblockApp("w1-1").unblockApp("w2-2").assertExitStatus(0).assertSignals("w1-1", "HUP TERM").assertEventOrder("w2-2 done", "db got TERM")
}

func TestSchedule(t *testing.T) {
	b := newParallelSandbox(t)
	b.startWithConfig(formatChildTOML("db", "") + formatShellChildTOML("failing", "echo failing $ROLE >>events; exit 3", "schedule = '@every 100ms'", "env = { ROLE = 'cron' }") +
		formatChildTOML("slow", "-job", "schedule = '@every 200ms'") + formatShellChildTOML("yearly", "echo yearly >>events", "schedule = '0 0 1 1 *'", "env = { TZ = 'Asia/Tokyo' }") +
		formatChildTOML("web", ""))
	b.waitForEvents("web up", "slow up").waitForEventCount("failing cron", 3).waitForStderr("failing exited with status 3", "slow: skipping a scheduled run")
	b.runControlCommand("health").assertResult(0)
	b.runControlCommand("status").assertResult(0, "LAST EXIT +NEXT RUN$", `^yearly +waiting .* \d+-01-01T00:00:00\+09:00$`, `^failing .* 3 +\d`)
	b.runControlCommand("start", "yearly").assertResult(0)
	b.sendSIGTERM().waitForEvents("web done").unblockApp("slow").assertExitStatus(0)
	b.assertEventOrder("slow up", "slow done", "db got TERM").assertSignals("slow", "").assertEventOrder("yearly")
}

func TestJobTimeout(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatChildTOML("job", "", "once = true", "timeout = 1") + formatChildTOML("web", ""))
	b.assertExitStatus(1).waitForStderr("job did not finish within 1s").assertNoEvents("web up")
}

func TestHungJobLogsProgress(t *testing.T) {
	newParallelSandbox(t).startWithConfig(formatChildTOML("job", "", "once = true")).waitForStderr("waiting for job to finish, for 10s now")
}

func TestRestartDelay(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatShellChildTOML("fixed", "false", "restart = 'always'", "restart_delay = '30ms'") +
		formatShellChildTOML("recycled", "sleep 1; echo recycled >>events", "restart = 'always'"))
	b.waitForEventCount("recycled", 3).waitForStderr(`(fixed exited .* restarting in 30ms\n(?s:.*?)){5}`).assertStderrExcludes("restarting in [24]00ms")
}

func TestPostStop(t *testing.T) {
	b := newParallelSandbox(t)
	postStop := func(name string) string {
		return fmt.Sprintf("post_stop = 'echo after %s $CURFEW_EXIT_STATUS >>events'", name)
	}
	b.startWithConfig(formatChildTOML("db", "", "post_stop = 'exit 4'") + formatShellChildTOML("mount", "true", "once = true", postStop("mount")) +
		formatShellChildTOML("crash", "test -e crashed && exec ./app crash; touch crashed; exit 3", "restart = 'always'", postStop("crash")) +
		formatChildTOML("stuck", "", "grace = 3", "post_stop = 'sleep 1000'") + formatChildTOML("hung", "-hang", "grace = 0.2", postStop("hung")))
	b.waitForEvents("crash up", "stuck up", "hung up").assertNoEvents("after mount 0").sendSIGTERM().assertExitStatus(137)
	b.assertEventOrder("after crash 3", "crash up", "after hung 137", "stuck got TERM", "crash done", "after crash 0", "after mount 0", "db got TERM")
	b.waitForStderr("stuck: post_stop did not finish", "db: post_stop exited with status 4")
	b.runOnHost("curfew", "plan").assertResult(0, `mount +post_stop`)
}

func TestAutostart(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatChildTOML("console", "-job -exit 5", "autostart = false") + formatChildTOML("web", ""))
	b.waitForEvents("web up").runControlCommand("health").assertResult(0)
	assertEqual(t, "state", b.getChildStatuses()["console"].State, "stopped")
	b.runControlCommand("start", "console").assertResult(0)
	b.waitForEvents("console up").unblockApp("console").waitForStderr("console exited with status 5")
	b.runControlCommand("health", "web").assertResult(0)
	b.runControlCommand("health", "web", "console").assertResult(1, "console is failed")
	b.sendSIGTERM().assertExitStatus(0)
}

func TestJobThatIsRunAgainFailsOnlyThatCall(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatShellChildTOML("migrate", "mkdir migrated", "once = true") + formatChildTOML("web", "")).waitForEvents("web up")
	b.runControlCommand("start", "migrate").assertResult(1, "migrate exited with status 1")
	b.runControlCommand("health").assertResult(0)
	b.assertSignals("web", "").sendSIGTERM().assertExitStatus(0)
}

func TestSecretsUmaskAndOptionalEnvFile(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("password", "pa ss\n\n")
	b.writeFile("token", "\ufefft0ken\r\n")
	b.writeFile("present", "FROM_FILE=yes")
	b.env = []string{"PW_FILE=password", "TOKEN_FILE=token"}
	config := `secrets = ["PW", "UNUSED"]
env_file = [{ path = "absent", required = false }, { path = "present", required = false }]
[[child]]
name = "show"
secrets = "TOKEN"
umask = "027"
command = ["sh", "-c", 'printf "[%s]" "$PW" "$PW_FILE" "$TOKEN" "${TOKEN}" "$FROM_FILE" $(umask)']`
	b.startWithConfig(config).assertExitStatus(0)
	assertEqual(t, "output", b.readFile("stdout"), "[pa ss\n][][t0ken][t0ken][yes][0027]")

	b.env = []string{"PW_FILE=password", "PW=other", "TOKEN=x"}
	b.startWithConfig(config).assertExitStatus(126).waitForStderr("show: secrets: both PW and PW_FILE are set; unset one")
	b.env = []string{"PW_FILE=absent", "TOKEN=x"}
	b.runOnHost("curfew", "check").assertResult(0, `warning: child "show": secrets: cannot read absent: .* correct PW_FILE`)
}

func TestErrorsInTheKeysOfJobsAndFiles(t *testing.T) {
	b := newParallelSandbox(t)
	for keys, expected := range map[string]string{
		"schedule = '* * *'":                            `schedule: "\* \* \*" is not valid`,
		"schedule = '61 * * * *'":                       "schedule: .* above maximum",
		"schedule = '0 0 30 2 *'":                       "names no date that exists",
		"schedule = '@every 0s'":                        "schedule: expected a duration",
		"schedule = 'TZ=UTC'":                           "set the time zone with env",
		"schedule = '@daily'\nenv = { TZ = 'Mars/X' }":  `schedule: unknown time zone "Mars/X"`,
		"schedule = '@daily'\nonce = true":              "remove once or schedule",
		"timeout = 5":                                   "timeout is for a child with once or schedule",
		"umask = 22":                                    `umask: expected octal digits in quotes`,
		"log_file = { max_size = '1MiB' }":              "log_file: has no path",
		"log_file = { path = 'a', max_size = 'large' }": "log_file.max_size: expected a size",
		"replicas = -1":                                 "replicas: expected an integer",
		"numprocs = 3":                                  "curfew's key for that is replicas",
	} {
		b.writeFile("curfew.toml", formatChildTOML("web", "", keys))
		b.runOnHost("curfew", "check").assertResult(2, `child "web": .*`+expected)
	}
	b.writeFile("curfew.toml", formatChildTOML("a", "", "replicas = 600")+formatChildTOML("b", "", "replicas = 401"))
	b.runOnHost("curfew", "check").assertResult(2, "more than the limit of 1000 children")
	b.startWithConfig(formatChildTOML("web", "", "log_file = 'absent/web.log'")).assertExitStatus(126).waitForStderr("web: log_file: cannot open .* Create its directory")
	b.runOnHost("curfew", "check").assertResult(0, `warning: child "web": log_file: cannot open`)
}

func TestLogFileKeepsEveryLineAcrossRotation(t *testing.T) {
	b := newParallelSandbox(t)
	b.startWithConfig(formatShellChildTOML("count", "seq 1000000", "log_file = { path = 'log', max_size = '256KiB', keep = 100 }")).assertExitStatus(0)
	text := b.readFile("log")
	for index := 1; b.readFile("log."+strconv.Itoa(index)) != ""; index++ {
		part := b.readFile("log." + strconv.Itoa(index))
		assertEqual(t, "a file has whole lines and fits", strings.HasSuffix(part, "\n") && len(part) <= 256<<10, true)
		text = part + text
	}
	expected := b.runOnHost("seq", "1000000").output
	assertEqual(t, "the files have every line", text == expected, true)
	assertEqual(t, "standard output has every line", b.readFile("stdout") == expected, true)

	b = newSandbox(t).startWithConfig(formatShellChildTOML("count", "seq 1000", "log_file = { path = 'log', max_size = 100, keep = 2 }")).assertExitStatus(0)
	newSandbox(t).startWithConfig(formatShellChildTOML("a", "echo kept", "log_file = '${LOG:-/dev/null}'")).waitForStdout("kept")
	b.runOnHost("sh", "-c", "echo log*; tail -n 1 log").assertResult(0, `\Alog log.1 log.2\n1000\n`)
}

func TestStalledLogFileDoesNotBlockOutput(t *testing.T) {
	b := newParallelSandbox(t)
	b.requireNoError(syscall.Mkfifo(b.getPath("stalled"), 0o666))
	reader, err := os.OpenFile(b.getPath("stalled"), os.O_RDWR, 0)
	b.requireNoError(err)
	defer reader.Close()
	b.startWithConfig(formatShellChildTOML("full", "seq 10", "log_file = '/dev/full'", "once = true") + formatShellChildTOML("count", "seq 3000000; echo end", "log_file = 'stalled'"))
	b.assertExitStatus(0).waitForStderr("log_file /dev/full: no space left", "stalled: a write has not completed")
	assertEqual(t, "last lines", strings.HasSuffix(b.readFile("stdout"), "\n3000000\nend\n"), true)
}

func TestLogFileFollowsItsPath(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("volume/target", "")
	b.requireNoError(os.Symlink("volume/target", b.getPath("link")))
	b.requireNoError(os.Chmod(b.getPath("volume/target"), 0o640))
	b.startWithConfig(formatShellChildTOML("count", "seq 1000", "once = true", "log_file = { path = 'link', max_size = '1KiB' }") +
		formatShellChildTOML("tick", "while echo tick; do sleep 0.02; done", "log_file = 'moved'"))
	b.waitForFileMatch("volume/target", "^1000$").waitForFileMatch("moved", "tick")
	b.runOnHost("stat", "-c", "%a %F", "link", "volume/target", "volume/target.1").assertResult(0, `\A777 symbolic link\n640 regular file\n640 regular file\n`)
	b.requireNoError(os.Rename(b.getPath("moved"), b.getPath("moved.old")))
	b.waitForFileMatch("moved", "tick")
	b.writeFile("curfew.toml", formatChildTOML("web", ""))
	b.runControlCommand("reload").assertResult(0)
	b.waitUntil("the close of the removed job's log file", func() bool {
		return !strings.Contains(b.runOnHost("ls", "-l", fmt.Sprintf("/proc/%d/fd", b.findProcess("curfew").PID)).output, "target")
	})
}

func TestPostStopOutputAndInput(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig("log = 'prefix'" + formatShellChildTOML("a", "echo run; exit 1", "restart = 'always'", "restart_delay = 0", "max_restarts = 99", "tty = true", "post_stop = 'cat; echo post'"))
	assertEqual(t, "stdout", strings.ReplaceAll(b.assertExitStatus(1).readFile("stdout"), "\r", ""), strings.Repeat("a | run\na | post\n", 100))
}

func TestFailingSpawnDoesNotBlockOtherChildren(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatChildTOML("a", "", "dir = 'absent'", "restart = 'always'", "restart_delay = 0") + formatChildTOML("b", "", "after = []"))
	b.waitForEvents("b up")
}

func TestScheduleAgreesWithCron(t *testing.T) {
	b := newParallelSandbox(t)
	b.env = []string{"ZONE=Asia/Tokyo"}
	b.writeFile("zone.env", "TZ=${ZONE}")
	formatJobTOML := func(name, schedule string) string {
		return formatShellChildTOML(name, "true", "schedule = '"+schedule+"'", "env_file = 'zone.env'")
	}
	b.startWithConfig(formatJobTOML("first-sunday", "0 0 1-7 * */7") + formatJobTOML("odd-monday", "0 0 */2 * MON") + formatJobTOML("weekend", "0 0 * * sat-sun") +
		formatJobTOML("friday-on", "0 0 * * fri-7") + formatJobTOML("one-day", "0 0 * * sun-sun") + formatChildTOML("web", "")).waitForEvents("web up")
	output := b.runControlCommand("status").output
	for name, matches := range map[string]func(time.Time) bool{
		"first-sunday": func(run time.Time) bool { return run.Weekday() == time.Sunday && run.Day() <= 7 },
		"odd-monday":   func(run time.Time) bool { return run.Weekday() == time.Monday && run.Day()%2 == 1 },
		"weekend":      func(run time.Time) bool { return run.Weekday()%6 == 0 },
		"one-day":      func(run time.Time) bool { return run.Weekday() == time.Sunday },
		"friday-on":    func(run time.Time) bool { return (run.Weekday()+2)%7 <= 2 },
	} {
		text := regexp.MustCompile(name + `.* (\S+)\n`).FindStringSubmatch(output)[1]
		if run, _ := time.Parse(time.RFC3339, text); !matches(run) || !strings.HasSuffix(text, "T00:00:00+09:00") {
			t.Errorf("%s: the next run is %s", name, text)
		}
	}
}

func TestLogFileStaysOpenBetweenExecutions(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("volume/log", "")
	b.startWithConfig(formatChildTOML("web", "", "log_file = 'volume/log'")).waitForEvents("web up")
	b.runControlCommand("stop", "web").assertResult(0)
	b.waitForFileMatch("volume/log", "web last line").requireNoError(os.RemoveAll(b.getPath("volume")))
	b.runControlCommand("start", "web").assertResult(0)
}
