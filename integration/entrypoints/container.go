package entrypoints

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"curfew/integration/harness"
)

const (
	maxProcesses = 1000
	// mountPoint is the working directory of every case.
	mountPoint = "/mnt"
)

// container is an init that runs as PID 1, with a network namespace of its own.
type container struct {
	directory  string // Mounted at mountPoint.
	dockerName string // Empty outside Docker.
	pid        int
	exited     chan struct{}
	exitTime   time.Time
	exitStatus int
	cleanups   []func()
}

func (c *container) close() {
	for _, cleanup := range slices.Backward(c.cleanups) {
		cleanup()
	}
}

func (c *container) writeFiles(caseFiles map[string]string) (err error) {
	if c.directory, err = os.MkdirTemp("", "curfew-entrypoint"); err != nil {
		return err
	}
	c.cleanups = append(c.cleanups, func() { os.RemoveAll(c.directory) })
	files := map[string]string{"events": "", "app.log": "", "ready": "done", "large": strings.Repeat("x", 300_000) + "done", "build/.keep": ""}
	maps.Copy(files, caseFiles)
	errs := []error{os.CopyFS(c.directory, os.DirFS(getTestdataPath("entrypoint-fixtures/files")))}
	for name, text := range files {
		errs = append(errs, harness.WriteExecutable(filepath.Join(c.directory, name), text))
	}
	return errors.Join(append(errs, runCommand(c.directory, "chmod", "-R", "777", "."))...)
}

// namespaceScript gives the init what Docker would: its own /run, and no CAP_SYS_PTRACE.
const namespaceScript = `mount -t tmpfs tmpfs /run && mount --bind "$0/build" build && mount --rbind . /mnt && cd /mnt &&
exec setpriv --bounding-set -sys_ptrace "$@"`

func (c *container) startInNamespaces(binDirectory string, command []string) error {
	cgroup, removeCgroup, err := harness.LimitProcesses(maxProcesses)
	if err != nil {
		return err
	}
	c.cleanups = append(c.cleanups, removeCgroup)
	cmd := exec.Command(filepath.Join(binDirectory, "nsinit"), append([]string{"-cgroup", cgroup, "sh", "-c", namespaceScript, binDirectory}, command...)...)
	cmd.SysProcAttr = harness.NewNamespaceAttributes()
	cmd.SysProcAttr.Setsid = true
	cmd.Env = []string{
		"PATH=/usr/sbin:/usr/bin:" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "GOCACHE=" + os.Getenv("GOCACHE"), "LANG=C.UTF-8",
		"EVENTS=/mnt/events", "TMPDIR=/mnt", "PYTHONUNBUFFERED=1", "PYTHONDONTWRITEBYTECODE=1",
		"npm_config_update_notifier=false", "npm_config_logs_max=0", "YARN_ENABLE_TELEMETRY=0", "YARN_ENABLE_NETWORK=0",
	}
	if err := c.startProcess(cmd); err != nil {
		return err
	}
	c.pid = cmd.Process.Pid
	return nil
}

func (c *container) startInDocker(command []string) error {
	image, err := GetSystemImage()
	if err != nil {
		return err
	}
	c.dockerName = filepath.Base(c.directory)
	initPath := "/sbin/" + filepath.Base(command[0])
	err = c.startProcess(exec.Command("docker", append([]string{
		"run", "--name", c.dockerName, "--network", "none", "--pids-limit", strconv.Itoa(maxProcesses),
		"-v", c.directory + ":" + mountPoint, "-w", mountPoint, "-v", command[0] + ":" + initPath + ":ro", "--entrypoint", initPath, image,
	}, command[1:]...)...))
	if err != nil {
		return err
	}
	c.cleanups = append(c.cleanups, func() { _ = runCommand("/", "docker", "rm", "-f", c.dockerName) }) // It may not have been created.
	return c.waitUntil("the container", func() bool {
		output, _ := exec.Command("docker", "inspect", "-f", "{{.State.Pid}}", c.dockerName).Output()
		c.pid, _ = strconv.Atoi(strings.TrimSpace(string(output)))
		return c.pid != 0
	})
}

func (c *container) startProcess(cmd *exec.Cmd) error {
	output, err := os.OpenFile(filepath.Join(c.directory, "output"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	defer output.Close()
	cmd.Dir = c.directory
	cmd.Stdout = output
	cmd.Stderr = output
	if err := cmd.Start(); err != nil {
		return err
	}
	c.exited = make(chan struct{})
	go func() {
		_ = cmd.Wait() // exitStatus has the result.
		c.exitTime = time.Now()
		c.exitStatus = cmd.ProcessState.ExitCode()
		close(c.exited)
	}()
	c.cleanups = append(c.cleanups, func() {
		_ = cmd.Process.Kill() // It has normally exited.
		<-c.exited
	})
	return nil
}

func (c *container) hasExited() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

// startTimeout is far above the time that any server takes to start.
const startTimeout = 90 * time.Second

// waitUntil fails if the init exits before condition holds.
func (c *container) waitUntil(description string, condition func() bool) error {
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(20 * time.Millisecond) {
		hasExited := c.hasExited()
		switch {
		case condition():
			return nil
		case hasExited:
			return fmt.Errorf("the init exited with status %d before %s", c.exitStatus, description)
		case time.Now().After(deadline):
			return fmt.Errorf("timed out waiting for %s", description)
		}
	}
}

// readFile returns "" for a file that does not exist.
func (c *container) readFile(name string) string {
	content, _ := os.ReadFile(filepath.Join(c.directory, name))
	return string(content)
}

func (c *container) countEvents(event string) int {
	return strings.Count("\n"+strings.ReplaceAll(c.readFile("events"), "\n", "\n\n"), "\n"+event+"\n")
}

func (c *container) hasFile(path string) bool {
	if c.dockerName != "" {
		return runCommand("/", "docker", "cp", c.dockerName+":"+path, "-") == nil
	}
	_, err := os.Stat(filepath.Join(c.directory, path))
	return err == nil
}

func (c *container) dial(_ context.Context, _, address string) (net.Conn, error) {
	return harness.DialInNamespace(c.pid, address)
}

func (c *container) isListening(port string) bool {
	conn, err := harness.DialInNamespace(c.pid, "127.0.0.1:"+port)
	if err == nil {
		conn.Close()
	}
	return err == nil
}
