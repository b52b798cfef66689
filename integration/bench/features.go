package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"curfew/integration/harness"
	"curfew/internal/tty"
)

func measureIdleServerExit(s *sandbox, peer string) []float64 {
	s.startCommand(initCommandLines[peer]+" ./app -listen-after 0s :8000", 100)
	s.waitForLine("listening")
	waitForIdle()
	return []float64{toMilliseconds(s.timeShutdown(syscall.SIGTERM))}
}

// measureDescriptors times the signal to the writers of a pipe, which have the descriptors between them.
func measureDescriptors(s *sandbox, peer string) []float64 {
	const writerCount = 5
	var total int
	fmt.Sscan(strings.ReplaceAll(strings.TrimPrefix(peer, "curfew "), ",", ""), &total)
	s.startCommand(fmt.Sprintf("curfew -- sh -c 'ulimit -n 20000; { %s wait; } | cat'", strings.Repeat(fmt.Sprint("./app -descriptors ", total/writerCount, " & "), writerCount)), 200)
	for strings.Count(s.readFile("events"), "up") < writerCount {
		s.waitForEvents("descriptors up")
	}
	startTime := time.Now()
	panicOnError(s.cmd.Process.Signal(syscall.SIGTERM))
	s.waitForEvents("descriptors got TERM")
	return []float64{toMilliseconds(time.Since(startTime))}
}

// measureDrain stops a server with no handler that has n unfinished requests.
func measureDrain(n int) func(*sandbox, string) []float64 {
	return func(s *sandbox, _ string) []float64 {
		s.startCommand("curfew -v -- sh -c 'ulimit -n 20000; exec ./app -listen-after 0s :8000'", 100)
		s.waitForLine("listening")
		var conns []net.Conn
		for range n {
			conn, err := harness.DialInNamespace(s.cmd.Process.Pid, "127.0.0.1:8000")
			panicOnError(err)
			io.WriteString(conn, "GET / HTTP/1.0\r\n")
			conns = append(conns, conn)
		}
		waitForIdle()
		startTime := time.Now()
		panicOnError(s.cmd.Process.Signal(syscall.SIGTERM))
		s.waitForLine(fmt.Sprint("waiting for ", n, " in-flight requests"))
		decisionTime := time.Since(startTime)
		for _, conn := range conns {
			io.WriteString(conn, "\r\n")
			if response, _ := io.ReadAll(conn); len(response) == 0 {
				panic(failure("lost a request"))
			}
			conn.Close()
		}
		startTime = time.Now()
		s.waitForExit()
		return []float64{toMilliseconds(decisionTime), toMilliseconds(time.Since(startTime))}
	}
}

func (s *sandbox) newCurfewCommand(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(binDirectory, "curfew"), args...)
	cmd.Dir = s.dir
	return cmd
}

// startServer runs curfew with no namespaces, so that its clients need no nsenter.
func (s *sandbox) startServer(args ...string) {
	server := s.newCurfewCommand(args...)
	panicOnError(server.Start())
	s.cleanups = append(s.cleanups, func() {
		server.Process.Signal(syscall.SIGTERM)
		server.Wait()
	})
}

func measureReload(n int) func(*sandbox, string) []float64 {
	return func(s *sandbox, _ string) []float64 {
		waitForStart := s.watchMarkerFiles(n)
		s.configureSupervisor("curfew", listCatCommands(n), true)
		config := s.readFile("curfew.toml")
		s.startServer()
		waitForStart()
		var times []float64
		for round := range 21 {
			s.writeFile("curfew.toml", fmt.Sprintf("%senv = { ROUND = %d }", config, round))
			startTime := time.Now()
			panicOnError(s.newCurfewCommand("reload").Run())
			times = append(times, toMilliseconds(time.Since(startTime)))
		}
		return []float64{computeMedian(times)}
	}
}

// measureAttachEcho times n keys from the client's terminal to the child's pty and back.
func measureAttachEcho(n int) func(*sandbox, string) []float64 {
	return func(s *sandbox, _ string) []float64 {
		waitForStart := s.watchMarkerFiles(1)
		s.writeFile("curfew.toml", "[[child]]\nname = 'a'\ncommand = ['cat', 'mark/0', 'hold']\ntty = true")
		s.startServer()
		waitForStart()
		masterFD, slaveFD, err := tty.OpenPTY()
		panicOnError(err)
		master, slave := os.NewFile(uintptr(masterFD), ""), os.NewFile(uintptr(slaveFD), "")
		defer master.Close()
		defer slave.Close()
		client := s.newCurfewCommand("attach", "a")
		client.Stdin, client.Stdout, client.Stderr = slave, slave, slave
		panicOnError(client.Start())
		defer client.Wait()
		defer master.WriteString("\x1d")
		master.Read(make([]byte, 100)) // The "attached to" line.
		var times []float64
		for range 200 {
			startTime := time.Now()
			master.WriteString(strings.Repeat("x", n))
			_, err := io.ReadFull(master, make([]byte, n))
			panicOnError(err)
			times = append(times, 1000*toMilliseconds(time.Since(startTime)))
		}
		return []float64{computeMedian(times)}
	}
}

// measureScheduleLateness uses the third run of n schedules, which all began at the same moment.
func measureScheduleLateness(n int) func(*sandbox, string) []float64 {
	return func(s *sandbox, _ string) []float64 {
		s.writeFile("curfew.toml", fmt.Sprintf("[[child]]\nname = 'a'\ncommand = ['date', '+at %%s%%N']\nschedule = '@every 1s'\nreplicas = %d\n"+
			"[[child]]\nname = 'origin'\ncommand = ['date', '+origin %%s%%N']\nonce = true", n))
		s.startCommand("curfew -q", n+100)
		var origin int64
		fmt.Sscanf(s.waitForLine("origin"), "origin %d", &origin)
		var latenesses []float64
		for i := range 3 * n {
			var runTime int64
			fmt.Sscanf(s.waitForLine("at "), "at %d", &runTime)
			if i >= 2*n {
				latenesses = append(latenesses, toMilliseconds(time.Duration(runTime-origin)-3*time.Second))
			}
		}
		return []float64{slices.Min(latenesses), slices.Max(latenesses)}
	}
}
