package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"curfew/integration/harness"
)

func toMilliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func waitForIdle() { time.Sleep(50 * time.Millisecond) }

func measureBinarySize(_ *sandbox, peer string) []float64 {
	path, err := exec.LookPath(peer)
	panicOnError(err)
	info, err := os.Stat(path)
	panicOnError(err)
	return []float64{float64(info.Size()) / (1 << 20)}
}

func listCatCommands(n int) (commands []string) {
	for i := range n {
		commands = append(commands, fmt.Sprintf("/bin/cat mark/%d hold", i))
	}
	return commands
}

// measureIdle sums over the supervisor's own processes.
func measureIdle(s *sandbox, peer string) []float64 {
	waitForStart := s.watchMarkerFiles(3)
	s.startCommand(s.configureSupervisor(peer, listCatCommands(3), true), 200)
	waitForStart()
	time.Sleep(4 * time.Second)
	sum := func(readValue func(pid int) int) (total float64) {
		for _, p := range s.listProcesses() {
			if p.Comm != "cat" {
				total += float64(readValue(p.PID))
			}
		}
		return total
	}
	countTimeslices := func(pid int) int {
		_, count := readSchedulerStats(pid)
		return count
	}
	before := sum(countTimeslices)
	time.Sleep(5 * time.Second)
	memory := func(label string) float64 {
		return sum(func(pid int) int { return harness.ReadStatusField(pid, label) }) / 1024
	}
	return []float64{memory("RssAnon"), memory("VmRSS"), sum(countTimeslices) - before}
}

func measureStartup(s *sandbox, peer string) []float64 {
	s.startCommand(initCommandLines[peer]+" /bin/echo running", 100)
	s.waitForLine("running")
	return []float64{toMilliseconds(time.Since(s.startTime))}
}

// measureSignalSetupLatency finds how long after its exec PID 1 can still miss a TERM.
func measureSignalSetupLatency(_ *sandbox, peer string) []float64 {
	isSignalHandled := func(delay time.Duration) bool {
		s := newSandbox()
		defer s.close()
		s.startCommand(initCommandLines[peer]+" sleep 0.05", 100)
		for time.Since(s.startTime) < delay {
		}
		s.timeShutdown(syscall.SIGTERM)
		return s.cmd.ProcessState.ExitCode() == 143
	}
	low, high := time.Duration(0), 12800*time.Microsecond
	for high-low > 50*time.Microsecond {
		if middle := (low + high) / 2; isSignalHandled(middle) {
			high = middle
		} else {
			low = middle
		}
	}
	return []float64{toMilliseconds(high)}
}

// measureForwarding times USR1 until dd, which prints statistics on that signal, has printed them.
func measureForwarding(wrapper string) func(*sandbox, string) []float64 {
	return func(s *sandbox, peer string) []float64 {
		s.startCommand(initCommandLines[peer]+" "+fmt.Sprintf(wrapper, "dd if=hold"), 100)
		waitForIdle()
		var times []float64
		for range 200 {
			time.Sleep(500 * time.Microsecond)
			startTime := time.Now()
			panicOnError(syscall.Kill(s.cmd.Process.Pid, syscall.SIGUSR1))
			s.waitForLine("records in")
			times = append(times, 1000*toMilliseconds(time.Since(startTime)))
			s.waitForLine("copied")
		}
		return []float64{computeMedian(times)}
	}
}

func measureOrderedStop(s *sandbox, peer string) []float64 {
	s.writeFile("child", "trap 'echo $1 >>events; exit' TERM INT\n: <mark/$1\nread line <hold\n")
	waitForStart := s.watchMarkerFiles(3)
	s.startCommand(s.configureSupervisor(peer, []string{"/bin/sh child 0", "/bin/sh child 1", "/bin/sh child 2"}, true), 200)
	waitForStart()
	waitForIdle()
	if peer == "pebble" {
		time.Sleep(1200 * time.Millisecond) // It counts a service as started after a second.
	}
	elapsed := s.timeShutdown(syscall.SIGTERM)
	if !slices.Equal(s.readEvents(), []string{"2", "1", "0"}) {
		panic(failure("out of order"))
	}
	return []float64{toMilliseconds(elapsed)}
}

// measureChildCount starts and stops n children. "curfew chain" makes each depend on the previous one.
func measureChildCount(n int) func(*sandbox, string) []float64 {
	return func(s *sandbox, peer string) []float64 {
		waitForStart := s.watchMarkerFiles(n)
		peer, ordered := strings.CutSuffix(peer, " chain")
		s.startCommand(s.configureSupervisor(peer, listCatCommands(n), ordered)+" >/dev/null 2>&1", 3*n+300)
		waitForStart()
		up := time.Since(s.startTime)
		waitForIdle()
		if peer == "pebble" {
			time.Sleep(1500 * time.Millisecond)
		}
		return []float64{toMilliseconds(up), toMilliseconds(s.timeShutdown(syscall.SIGTERM))}
	}
}

// measureScaling runs measure with the size at the end of the peer's name.
func measureScaling(measure func(n int) func(*sandbox, string) []float64, peer string) func(*sandbox, string) []float64 {
	return func(s *sandbox, size string) []float64 {
		var n int
		fmt.Sscan(strings.TrimPrefix(size, "curfew "), &n)
		return measure(n)(s, peer)
	}
}

// measureWideTree stops a child with n subprocesses, which it terminates and reaps itself. Only
// the time until its signal is curfew's.
func measureWideTree(n int) func(*sandbox, string) []float64 {
	return func(s *sandbox, _ string) []float64 {
		s.startCommand(fmt.Sprint("curfew -- sh -c './app -subprocesses ", n, "; true'"), n+100)
		s.waitForEvents("parent up")
		startTime := time.Now()
		panicOnError(s.cmd.Process.Signal(syscall.SIGTERM))
		s.waitForEvents("parent got TERM")
		signalLatency := time.Since(startTime)
		s.waitForExit()
		return []float64{toMilliseconds(signalLatency), toMilliseconds(time.Since(startTime))}
	}
}

// measureDeepTree stops a program behind n shells.
func measureDeepTree(n int) func(*sandbox, string) []float64 {
	return func(s *sandbox, _ string) []float64 {
		s.writeFile("nest", "if [ $1 = 0 ]; then cat mark/0 hold; else sh nest $(($1 - 1)); fi; true\n")
		waitForStart := s.watchMarkerFiles(1)
		s.startCommand(fmt.Sprint("curfew -- sh nest ", n), n+100)
		waitForStart()
		return []float64{toMilliseconds(s.timeShutdown(syscall.SIGTERM))}
	}
}

func measureReadinessChain(s *sandbox, peer string) []float64 {
	if peer == "floor" {
		return []float64{150}
	}
	if peer == "sh" { // What the children themselves need here, their own start included.
		s.startCommand("sh -c 'for i in 0 1 2; do { ./app -listen-after 50ms 127.0.0.1:800$i & } | read line; done; echo all ready'", 100)
		s.waitForLine("all ready")
		return []float64{toMilliseconds(time.Since(s.startTime))}
	}
	var config string
	for i := range 3 {
		ready := map[string]string{"curfew tcp": fmt.Sprint("tcp = '127.0.0.1:800", i, "'"), "curfew notify": "notify = true"}[peer]
		config += fmt.Sprintf("[[child]]\nname = 'c%d'\ncommand = ['./app', '-listen-after', '50ms', '127.0.0.1:800%[1]d']\nready = { %s }\n", i, ready)
	}
	s.writeFile("curfew.toml", config)
	s.startCommand("curfew", 100)
	s.waitForLine("c2 ready")
	return []float64{toMilliseconds(time.Since(s.startTime))}
}

// measureLogThroughput passes 100 MB in lines of the given length to a file, and counts them.
func measureLogThroughput(length int) func(*sandbox, string) []float64 {
	lines := 100e6 / length
	line := strings.Repeat(`GET /a/b?c=1 200 "Mozilla/5.0 (X11; Linux)" took 12ms from 127.0.0.1 `, 40)[:length-1] + "\n"
	return func(s *sandbox, peer string) []float64 {
		s.writeFile("data", strings.Repeat(line, lines))
		s.writeFile("Procfile", "web: exec cat data\n")
		s.writeFile("file.toml", "[[child]]\nname = 'web'\ncommand = ['cat', 'data']\nlog_file = { path = 'out', keep = 20 }\n")
		s.startCommand(map[string]string{
			"curfew log_file": "curfew -q -c file.toml >/dev/null",
			"s6-log rotating": "sh -c 'cat data | s6-log -b n20 s10485760 ./out.d'",
			"curfew prefix":   "curfew -q --log prefix >out",
			"curfew json":     "curfew -q --log json >out",
			"s6-log":          "sh -c 'mkdir log; cat data | s6-log -b s268435455 ./log; mv log/current out'",
			"goreman":         "goreman -rpc-server=false -exit-on-stop start >out",
		}[peer], 100)
		s.waitForExit()
		elapsed := time.Since(s.startTime)
		lineCount := 0
		for _, pattern := range []string{"out*", "out.d/*"} {
			paths, _ := filepath.Glob(s.getPath(pattern))
			for _, path := range paths {
				out, _ := os.ReadFile(path)
				lineCount += bytes.Count(out, []byte("\n"))
			}
		}
		if lineCount < lines {
			panic(failure("lost lines"))
		}
		return []float64{100 / elapsed.Seconds()}
	}
}

func measureOrphanReaping(s *sandbox, peer string) []float64 {
	s.startCommand(initCommandLines[peer]+" ./app -orphans 100000 hold", 1000)
	s.waitForLine("reaped")
	cpu, _ := readSchedulerStats(s.cmd.Process.Pid)
	return []float64{toMilliseconds(cpu)}
}

func measureSubcommand(children int) func(*sandbox, string) []float64 {
	return func(s *sandbox, peer string) []float64 {
		waitForStart := s.watchMarkerFiles(children)
		s.configureSupervisor("curfew", listCatCommands(children), true)
		s.startServer("--log", "prefix")
		waitForStart()
		waitForIdle()
		var times []float64
		for range 40 {
			startTime := time.Now()
			panicOnError(s.newCurfewCommand(strings.Fields(peer)[1]).Run())
			times = append(times, toMilliseconds(time.Since(startTime)))
		}
		return []float64{computeMedian(times)}
	}
}
