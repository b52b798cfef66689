// Package harness provides what the tests and the benchmark share: the built binaries, namespaces
// with a process limit, and the wrapper scripts.
package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// FindRepositoryRoot returns the module's root directory.
func FindRepositoryRoot() string {
	out, _ := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	return strings.TrimSpace(string(out))
}

// BuildBinaries builds curfew, testapp and nsinit into a new world-readable directory. curfew is
// the release build, or a plain go build if make is not installed.
func BuildBinaries() (binDirectory string, err error) {
	if binDirectory, err = os.MkdirTemp("", "curfew-bin"); err != nil {
		return "", err
	}
	curfew := []string{"make", "-s", "build", "OUT=" + filepath.Join(binDirectory, "curfew")}
	if prebuiltPath := os.Getenv("TEST_CURFEW_BINARY"); prebuiltPath != "" {
		curfew = []string{"cp", prebuiltPath, filepath.Join(binDirectory, "curfew")}
	} else if _, err := exec.LookPath("make"); err != nil {
		curfew = []string{"go", "build", "-o", binDirectory, "."}
	}
	for _, args := range [][]string{curfew, {"go", "build", "-o", binDirectory, "./integration/testapp", "./integration/nsinit"}} {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = FindRepositoryRoot()
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w\n%s", args, err, out)
		}
	}
	return binDirectory, os.Chmod(binDirectory, 0o755)
}

// NewNamespaceAttributes returns attributes that start a process as PID 1 of new PID, mount and
// network namespaces. The process is killed when its parent exits.
func NewNamespaceAttributes() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() != 0 {
		attributes.Cloneflags |= syscall.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attributes
}

// LimitProcesses creates a cgroup with pids.max set to limit, for nsinit to join.
func LimitProcesses(limit int) (cgroup string, remove func(), err error) {
	parent := "/sys/fs/cgroup/pids"
	if _, err := os.Stat(parent); err != nil {
		parent = "/sys/fs/cgroup"
	}
	if cgroup, err = os.MkdirTemp(parent, "curfew-test"); err != nil {
		return "", nil, err
	}
	remove = func() {
		for attempt := 0; os.Remove(cgroup) != nil && attempt < 1000; attempt++ {
			time.Sleep(5 * time.Millisecond) // Its last tasks are still being torn down.
		}
	}
	if err := os.WriteFile(filepath.Join(cgroup, "pids.max"), []byte(strconv.Itoa(limit)), 0); err != nil {
		remove()
		return "", nil, err
	}
	return cgroup, remove, nil
}

// CreateWorkDir creates a world-writable working directory with an empty events file and a symlink
// "app" to testapp.
func CreateWorkDir(binDirectory string) (string, error) {
	dir, err := os.MkdirTemp("", "curfew")
	if err != nil {
		return "", err
	}
	events := filepath.Join(dir, "events")
	return dir, errors.Join(os.Chmod(dir, 0o777), os.Symlink(filepath.Join(binDirectory, "testapp"), filepath.Join(dir, "app")),
		os.WriteFile(events, nil, 0o666), os.Chmod(events, 0o666))
}

// ReadStatusField returns a number from /proc/PID/status, such as RssAnon in KiB.
func ReadStatusField(pid int, label string) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "\n"+label+":")
	var n int
	fmt.Sscan(rest, &n)
	return n
}
