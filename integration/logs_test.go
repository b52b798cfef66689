package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

type logRecord struct {
	Time                   time.Time
	Child, Stream, Message string
}

// parseLogLine reads a line of either log; stream is not known from a prefixed one.
func parseLogLine(mode string, line []byte) (r logRecord, err error) {
	if mode == "json" {
		if err = json.Unmarshal(line, &r); !utf8.Valid(line) {
			err = fmt.Errorf("not UTF-8")
		}
		return r, err
	}
	if message, own := strings.CutPrefix(string(line), "curfew: "); own {
		return logRecord{Child: "curfew", Message: message}, nil
	}
	name, message, ok := strings.Cut(string(line), " | ")
	if !ok {
		err = fmt.Errorf("no prefix")
	}
	return logRecord{Child: strings.TrimSpace(name), Message: message}, err
}

// slowReader stalls periodically, so that the pipe is mostly full.
type slowReader struct {
	io.Reader
	reads int
}

func (s *slowReader) Read(p []byte) (int, error) {
	if s.reads++; s.reads%64 == 0 {
		time.Sleep(2 * time.Millisecond)
	}
	return s.Reader.Read(p)
}

func (b *sandbox) createPipe() (r, w *os.File) {
	r, w, err := os.Pipe()
	b.requireNoError(err)
	b.Cleanup(func() { r.Close(); w.Close() })
	return r, w
}

func TestAMillionLinesEach(t *testing.T) {
	const children = 8
	lines := 1_000_000
	if testing.Short() {
		lines = 50_000
	}
	for _, mode := range []string{"prefix", "json"} {
		b := newSandbox(t)
		config := "stop_timeout = '1h'\nlog = '" + mode + "'"
		for i := range children {
			config += formatShellChildTOML(fmt.Sprint("c", i), fmt.Sprint("./app -lines ", lines), "once = true", "after = []")
		}
		r, w := b.createPipe()
		b.stdout, b.stderr = w, w
		if mode == "prefix" { // Its two streams would be one pipe, and app's writes split lines.
			r2, w2 := b.createPipe()
			b.stderr = w2
			b.startWithConfig(config, "-q")
			w2.Close()
			defer func(done chan bool) { <-done }(countLines(t, mode, r2, children, lines))
		} else {
			b.startWithConfig(config, "-q")
		}
		w.Close()
		streams := map[string]int{"prefix": 1, "json": 2}[mode]
		<-countLines(t, mode, r, children*streams, lines)
		b.assertExitStatus(0)
	}
}

// countLines checks that each of the streams counts up to lines with no gap.
func countLines(t *testing.T, mode string, r io.Reader, streams, lines int) chan bool {
	done := make(chan bool)
	go func() {
		defer close(done)
		next := map[[2]string]int{}
		scanner := bufio.NewScanner(&slowReader{Reader: r})
		scanner.Buffer(make([]byte, 64<<10), 64<<10)
		for n := 0; scanner.Scan(); n++ {
			var name, message string
			if mode == "prefix" || n%101 == 0 {
				line, err := parseLogLine(mode, scanner.Bytes())
				if name, message = line.Child, line.Message; err != nil || mode == "json" && line.Stream[3] != message[0] {
					t.Errorf("%q: %v", scanner.Bytes(), err)
					break
				}
			} else if fields := strings.Split(scanner.Text(), `"`); len(fields) == 17 { // Quicker than decoding.
				name, message = fields[7], fields[15]
			}
			key := [2]string{name, message[:min(1, len(message))]}
			if message != key[1]+strconv.Itoa(next[key]) {
				t.Errorf("got %q, expected number %d", scanner.Bytes(), next[key])
				break
			}
			next[key]++
		}
		io.Copy(io.Discard, r)
		assertEqual(t, "streams", len(next), streams)
		for key, count := range next {
			assertEqual(t, fmt.Sprint("lines of ", key), count, lines)
		}
	}()
	return done
}

func (b *sandbox) readLogMessages(mode, file, child string) (messages []string) {
	b.Helper()
	for line := range strings.Lines(b.readFile(file)) {
		r, err := parseLogLine(mode, []byte(strings.TrimSuffix(line, "\n")))
		if err != nil || mode == "json" && r.Time.IsZero() {
			b.Fatalf("%.100q: %v", line, err)
		}
		if r.Child == child {
			messages = append(messages, r.Message)
		}
	}
	return messages
}

func TestLongAndBinaryLines(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("a€", 10<<20/4)
	const forged = `"}` + "\\n\r\x1b\x00" + `{"child":"other","message":"x`
	for _, mode := range []string{"prefix", "json"} {
		b := newSandbox(t)
		b.writeFile("input", "\n"+long+"\n"+forged+"\n\xff\xc3\nno newline")
		b.startWithConfig(formatShellChildTOML("cat", "cat input", "once = true")+formatShellChildTOML("drain", "trap 'seq 50000; printf end; exit' TERM; ./app app & wait"), "--log", mode)
		b.waitForEvents("app up").sendSIGTERM().waitForExit()

		actual := b.readLogMessages(mode, "stdout", "cat")
		pieces, last := actual[1:len(actual)-3], actual[len(actual)-3:]
		if actual[0] != "" || strings.Join(pieces, "") != long || len(pieces[0]) > 64<<10 {
			t.Errorf("%s: the long line came as %d pieces that do not add up", mode, len(pieces))
		}
		invalid := map[string]string{"prefix": "\xff\xc3", "json": "\ufffd\ufffd"}[mode]
		assertEqual(t, mode, [3]string(last), [3]string{forged, invalid, "no newline"})
		assertEqual(t, "lines written in the drain", strings.Join(b.readLogMessages(mode, "stdout", "drain")[49999:], ","), "50000,endapp last line")
		assertEqual(t, "curfew's own line", b.readLogMessages(mode, "stderr", "curfew")[0][:11], "cat started")
	}
}

func TestStreamsAreSeparateAndPrefixesAligned(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig("log = 'prefix'" + formatShellChildTOML("a", "echo out; echo err >&2", "once = true") + formatShellChildTOML("longer", "echo two"))
	assertEqual(t, "stdout", b.assertExitStatus(0).readFile("stdout"), "a      | out\nlonger | two\n")
	b.waitForStderr(`^a      \| err\ncurfew: a finished`)
}

func TestChildOutputFollowsItsStartMessage(t *testing.T) {
	const childCount = 100
	config := "log = 'prefix'"
	for i := range childCount {
		config += formatShellChildTOML(fmt.Sprintf("c%02d", i), "echo first line >&2", "once = true", "after = []")
	}
	stderr := newParallelSandbox(t).startWithConfig(config).assertExitStatus(0).readFile("stderr")
	for i := range childCount {
		if !regexp.MustCompile(fmt.Sprintf(`(?s)c%02d started.*c%02[1]d \| first line.*c%02[1]d finished`, i)).MatchString(stderr) {
			t.Errorf("the lines of c%02d are out of order", i)
		}
	}
}

// The sleep keeps the job's pipe open, so no end of file completes its line.
func TestJobOutputPrecedesThatOfLaterChildren(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig("log = 'prefix'" + formatShellChildTOML("a", "printf first; sleep 1000 &", "once = true") + formatShellChildTOML("b", "echo second"))
	assertEqual(t, "stdout", b.assertExitStatus(0).readFile("stdout"), "a | first\nb | second\n")
}

func TestSingleCommandCanBeLogged(t *testing.T) {
	b := newParallelSandbox(t).startCurfew("--log", "json", "echo", "hi").assertExitStatus(0)
	assertEqual(t, "messages", strings.Join(b.readLogMessages("json", "stdout", "main"), ","), "hi")
}

func TestRunsOfAChildKeepTheirOrder(t *testing.T) {
	b := newParallelSandbox(t)
	r, w := b.createPipe()
	b.stdout = w
	b.startWithConfig("log = 'prefix'" + formatShellChildTOML("a", "echo x >>runs; n=$(wc -l <runs); seq -f $n-%g 8000; printf $n-end; exit 1", "restart = 'always'", "max_restarts = 2"))
	w.Close()
	b.waitForStderr("giving up")
	output, _ := io.ReadAll(r)
	var expected strings.Builder
	for run := 1; run <= 3; run++ {
		for i := range 8000 {
			fmt.Fprintf(&expected, "a | %d-%d\n", run, i+1)
		}
		fmt.Fprintf(&expected, "a | %d-end\n", run)
	}
	if b.assertExitStatus(1); string(output) != expected.String() {
		t.Error("the runs' lines are mixed or missing")
	}
}

func TestStalledReaderDelaysNoStop(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"inherit", "prefix", "json"} {
		t.Run(mode, func(t *testing.T) {
			b := newParallelSandbox(t)
			_, b.stdout = b.createPipe()
			_, b.stderr = b.createPipe()
			b.startWithConfig("stop_timeout = 8"+formatShellChildTOML("db", "exec ./app db >/dev/null")+formatShellChildTOML("loud", "yes >&2 & yes", "stop_target = 'all'")+
				formatChildTOML("hung", "-hang", "grace = 2"), "--log", mode).waitForEvents("db up", "hung up")
			b.waitForFullPipes(b.stdout, b.stderr)
			b.runControlCommand("status").assertResult(0, "loud +running")
			b.sendSIGTERM().assertExitStatus(137).assertEventOrder("hung got TERM", "db got TERM", "db done")
		})
	}
}

// waitForFullPipes waits until a write to each pipe would block.
func (b *sandbox) waitForFullPipes(pipes ...*os.File) {
	for _, pipe := range pipes {
		b.waitUntil("a full pipe", func() bool {
			n, _ := unix.Poll([]unix.PollFd{{Fd: int32(pipe.Fd()), Events: unix.POLLOUT}}, 0)
			return n == 0
		})
	}
}

func TestClosedOutputDoesNotEndTheRun(t *testing.T) {
	t.Parallel()
	for cause, open := range map[string]func(b *sandbox) *os.File{
		"broken pipe": func(b *sandbox) *os.File {
			r, w := b.createPipe()
			r.Close()
			return w
		},
		"no space left": func(b *sandbox) *os.File {
			full, _ := os.OpenFile("/dev/full", os.O_WRONLY, 0)
			return full
		},
	} {
		b := newSandbox(t)
		b.stdout = open(b)
		b.startCurfew("--log", "prefix", "sh", "-c", "seq 500000; exec ./app app").waitForEvents("app up").waitForStderr("cannot write the children's output: " + cause)
		b.sendSIGTERM().assertExitStatus(0).assertSignals("app", "TERM")

		b = newSandbox(t)
		b.stderr = open(b)
		b.startWithConfig(formatChildTOML("app", "")).waitForEvents("app up").sendSIGTERM().assertExitStatus(0).assertSignals("app", "TERM")
	}
}

func TestNonBlockingOutputLosesNothing(t *testing.T) {
	b := newParallelSandbox(t)
	r, w := b.createPipe()
	b.stdout = w
	b.startCurfew("--log", "prefix", "sh", "-c", "./app app -job >/dev/null; seq 100000").waitForEvents("app up")
	b.requireNoError(unix.SetNonblock(int(w.Fd()), true)) // As Node.js does to a shared pipe.
	b.unblockApp("app").waitForFullPipes(w)
	w.Close()
	output, _ := io.ReadAll(r)
	assertEqual(t, "lines", strings.Count(string(output), "\n"), 100000)
}

func TestSlowReaderGetsEverythingIfNoStopWasRequested(t *testing.T) {
	b := newParallelSandbox(t)
	b.startCommand("sh", "-c", "curfew --stop-timeout 1 --log prefix -- seq 15000 | (sleep 3; wc -l)").assertExitStatus(0).waitForStdout("^15000$")
}

func TestLossAtTheDeadlineIsReported(t *testing.T) {
	b := newParallelSandbox(t)
	_, b.stdout = b.createPipe()
	b.startCurfew("--stop-timeout", "1", "--log", "prefix", "seq", "15000000").waitForFullPipes(b.stdout)
	b.sendSIGTERM().assertExitStatus(143).waitForStderr("exiting with output lost")
}

func TestRecordAfterAFullDiskStartsOnItsOwnLine(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("run.sh", `mkdir disk; mount -t tmpfs -o size=16k tmpfs disk; head -c 8192 /dev/zero >disk/filler
curfew --log json sh -c 'seq 1000; until grep -q "cannot write" stderr; do sleep 0.01; done; rm disk/filler; echo last' >disk/log
tail -n 1 disk/log`)
	b.startCommand("sh", "run.sh").assertExitStatus(0).waitForStdout(`\A\{"time":"[^"]*","child":"main","stream":"stdout","message":"last"\}$`)
}
