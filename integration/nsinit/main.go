// Nsinit is PID 1 of a test's PID and mount namespaces.
//
//	nsinit [flags] COMMAND...
//
// It mounts /proc and executes the command. With -depth it stays as PID 1 instead,
// and once curfew has exited, writes any process that is left to "events".
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

var (
	depth      = flag.Int("depth", 0, "the number of ancestors of the command")
	cgroup     = flag.String("cgroup", "", "the pids cgroup to join")
	hideProc   = flag.String("proc", "", `"none" for an empty /proc, "foreign" to keep the host's`)
	terminal   = flag.Bool("terminal", false, "make standard input the command's controlling terminal")
	waitForAll = flag.Bool("wait-for-all", false, "wait for every process")
)

func exitOnError(err error) {
	if err != nil {
		log.Fatal("nsinit: ", err)
	}
}

func main() {
	flag.Parse()
	// This also keeps the command from inheriting SIG_IGN, as under nohup go test.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGTERM)
	if os.Getpid() == 1 {
		setUpNamespace()
	}
	if *depth == 0 {
		if *terminal {
			_, err := unix.Setsid()
			exitOnError(err)
			exitOnError(unix.IoctlSetInt(0, unix.TIOCSCTTY, 0))
		}
		path, err := exec.LookPath(flag.Arg(0))
		exitOnError(err)
		exitOnError(syscall.Exec(path, flag.Args(), os.Environ()))
	}
	args := append([]string{"nsinit", "-depth", strconv.Itoa(*depth - 1), fmt.Sprint("-terminal=", *terminal)}, flag.Args()...)
	command, err := syscall.ForkExec("/proc/self/exe", args, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}})
	exitOnError(err)
	code := -1
	for code < 0 || (os.Getpid() == 1 && (*waitForAll || slices.Contains(listDescendantNames(), "curfew"))) {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		if err == unix.ECHILD {
			break
		}
		if pid == command {
			code = status.ExitStatus()
			if status.Signaled() {
				code = 128 + int(status.Signal())
			}
		}
	}
	if remaining := listDescendantNames(); os.Getpid() == 1 && len(remaining) > 0 {
		events, err := os.OpenFile("events", os.O_WRONLY|os.O_APPEND, 0)
		exitOnError(err)
		fmt.Fprintln(events, "left behind:", remaining)
	}
	os.Exit(code)
}

func setUpNamespace() {
	if *cgroup != "" {
		exitOnError(os.WriteFile(filepath.Join(*cgroup, "cgroup.procs"), []byte("0"), 0))
	}
	exitOnError(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	switch *hideProc {
	case "":
		exitOnError(unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""))
	case "none":
		exitOnError(unix.Mount("tmpfs", "/proc", "tmpfs", 0, ""))
	}
	// Each sandbox has its own network namespace, so parallel tests can use the same port.
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	exitOnError(err)
	loopback, _ := unix.NewIfreq("lo")
	loopback.SetUint16(unix.IFF_UP)
	exitOnError(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback))
}

// listDescendantNames returns the names of the live processes that descend from this one.
func listDescendantNames() (names []string) {
	files, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, file := range files {
		data, _ := os.ReadFile(file)
		_, record, _ := strings.Cut(string(data), " (")
		if end := strings.LastIndex(record, ") "); end >= 0 && file != "/proc/1/stat" && record[end+2] != 'Z' && strings.Fields(record[end:])[2] != "0" {
			names = append(names, record[:end])
		}
	}
	return names
}
