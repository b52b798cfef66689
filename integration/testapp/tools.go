package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"curfew/internal/goruntime"
	"curfew/internal/procfs"
	"curfew/signals"
)

func init() { runtime.LockOSThread() } // For -zombie-leader.

func parseInt(text string) int {
	n, err := strconv.Atoi(text)
	exitOnError(err)
	return n
}

// runTool runs one of the jobs that are not a server, and reports whether tool
// names one.
func runTool(tool string, args []string) bool {
	switch tool {
	case "-lines": // COUNT [WIDTH]: numbered lines to both streams.
		out, errs, padding := bufio.NewWriterSize(os.Stdout, 60000), bufio.NewWriterSize(os.Stderr, 50000), ""
		if len(args) > 1 {
			padding = strings.Repeat("x", parseInt(args[1]))
		}
		for i := range parseInt(args[0]) {
			fmt.Fprintf(out, "o%d%s\n", i, padding)
			fmt.Fprintf(errs, "e%d%s\n", i, padding)
		}
		out.Flush()
		errs.Flush()
	case "-signal-burst": // COUNT: that many signals to PID 1, with one TERM half-way.
		signal.Ignore(unix.SIGUSR1, unix.SIGUSR2, unix.SIGHUP, unix.SIGTERM)
		for i := range parseInt(args[0]) {
			unix.Kill(1, []syscall.Signal{unix.SIGUSR1, unix.SIGUSR2, unix.SIGHUP, unix.SIGCHLD}[i%4])
			if i == parseInt(args[0])/2 {
				unix.Kill(1, unix.SIGTERM)
			}
		}
	case "-orphans": // COUNT [FILE]: that many processes that only curfew can reap; then reads FILE.
		name = "orphans"
		makeOrphans(parseInt(args[0]))
		if fmt.Println("reaped"); len(args) > 1 {
			readFile(args[1])
		}
	case "-subprocesses": // COUNT: that many subprocesses, which it terminates and reaps on TERM.
		name = "parent"
		var pids []int
		for range parseInt(args[0]) {
			pids = append(pids, forkSleeper())
		}
		waitForSIGTERM()
		for _, pid := range pids {
			if pid > 0 {
				unix.Kill(pid, unix.SIGKILL)
				unix.Wait4(pid, nil, 0, nil)
			}
		}
	case "-listen-after": // DELAY ADDRESS: listens, and notifies, that long after it started.
		delay, err := time.ParseDuration(args[0])
		exitOnError(err)
		unix.Nanosleep(new(unix.NsecToTimespec(int64(delay))), nil)
		listener, err := net.Listen("tcp", args[1])
		exitOnError(err)
		if conn, err := net.Dial("unixgram", os.Getenv("NOTIFY_SOCKET")); err == nil {
			conn.Write([]byte("READY=1"))
		}
		fmt.Println("listening")
		http.Serve(listener, nil)
	case "-fill": // Takes every pid that the limit allows, and each that becomes free.
		name = "fill"
		goruntime.ReserveThreads(4, false)
		signals.SwapAction(unix.SIGTERM, &signals.Action{})
		for full := false; ; {
			if pid := forkSleeper(); pid < 0 && !full {
				full = true
				logEvent("full")
			} else if pid < 0 {
				unix.Nanosleep(&unix.Timespec{Nsec: 1e5}, nil)
			}
		}
	case "-plain": // NAME: reports its TERM and exits, with no need of a new thread.
		name = args[0]
		waitForSIGTERM()
	case "-descriptors": // COUNT: opens that many, and reports its TERM.
		name = "descriptors"
		for range parseInt(args[0]) {
			_, err := unix.Dup(0)
			exitOnError(err)
		}
		waitForSIGTERM()
	case "-zombie-leader": // Its first thread exits while the others work on.
		name = "leader"
		received := subscribeToSignals()
		go func() {
			for !strings.Contains(readFile("/proc/self/stat"), ") Z ") {
				time.Sleep(time.Millisecond)
			}
			logEvent("up")
			<-received
			time.Sleep(*drain)
			logEvent("done")
			os.Exit(0)
		}()
		unix.Syscall(unix.SYS_EXIT, 0, 0, 0)
	case "-send": // NETWORK ADDRESS: sends standard input, and prints the response.
		conn, err := net.Dial(args[0], args[1])
		exitOnError(err)
		io.Copy(conn, os.Stdin)
		if args[0] != "unixgram" {
			conn.(interface{ CloseWrite() error }).CloseWrite()
			io.Copy(os.Stdout, conn)
		}
	case "-silent": // NETWORK ADDRESS COUNT: opens COUNT connections and sends nothing.
		name = "silent"
		var conns []net.Conn
		for len(conns) < parseInt(args[2]) {
			if conn, err := net.Dial(args[0], args[1]); err == nil {
				conns = append(conns, conn)
			}
		}
		logEvent("connected")
		for _, conn := range conns {
			io.Copy(io.Discard, conn)
		}
		logEvent("dropped")
	default:
		return false
	}
	return true
}

func waitForSIGTERM() {
	received := make(chan os.Signal, 1)
	signal.Notify(received, unix.SIGTERM)
	goruntime.ReserveThreads(4, false)
	logEvent("up")
	<-received
	logEvent("got TERM")
}

// forkSleeper returns -1 on failure. The child has no Go runtime, and may make only
// raw system calls.
func forkSleeper() int {
	pid, _, errno := unix.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if errno != 0 {
		return -1
	}
	if pid == 0 {
		unix.RawSyscall6(unix.SYS_PPOLL, 0, 0, 0, 0, 0, 0)
		unix.RawSyscall(unix.SYS_EXIT_GROUP, 0, 0, 0)
	}
	return int(pid)
}

func readFile(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

// makeOrphans makes children of its own parent, which exit at once. It lets no
// more than a few hundred go unreaped, reports each ten thousand, and returns when
// all have been reaped.
func makeOrphans(count int) {
	const window = 500
	countSiblings := func() int {
		snapshot := procfs.NewSnapshot()
		return len(snapshot.ListChildren(snapshot.GetProcess(os.Getppid())))
	}
	before := countSiblings()
	for createdCount := 0; createdCount < count; {
		// A vfork whose exec fails is the cheapest process that Go can make.
		if _, err := syscall.ForkExec("/absent", nil, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{Cloneflags: unix.CLONE_PARENT}}); err == unix.ENOENT {
			if createdCount++; createdCount%10000 == 0 {
				logEvent("%d", createdCount)
			}
		}
		for (createdCount%window == 0 || createdCount == count) && countSiblings() > before {
			time.Sleep(100 * time.Microsecond)
		}
	}
}
