package entrypoints

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"curfew/internal/procfs"
)

// Runner runs cases under one init.
type Runner struct {
	BinDirectory string        // It has nsinit and the result of BuildFixtures.
	Init         []string      // The absolute path of the init, and its options.
	Age          time.Duration // How long a server runs before the work starts.
	StopTimeout  time.Duration // From the stop signal until the init must have exited.
}

// Result is the outcome of one case.
type Result struct {
	Err         error // nil if the case passed.
	Output      string
	ExitLatency time.Duration // From the end of the work, or the stop signal if that is later, to the init's exit.
}

// errWorkEndedEarly means that the machine was too slow to send the signal during the work.
var errWorkEndedEarly = errors.New("the work ended before the stop signal")

// Run runs one case. It repeats a run that tested nothing.
func (r *Runner) Run(testCase *Case) (result Result) {
	for range 3 {
		c := &container{}
		result = Result{}
		result.Err = r.runAttempt(testCase, c, &result)
		result.Output = c.readFile("output")
		c.close()
		if result.Err != errWorkEndedEarly {
			break
		}
	}
	return result
}

type completion struct {
	outcome string
	time    time.Time
}

func (r *Runner) runAttempt(testCase *Case, c *container, result *Result) error {
	if err := r.startContainer(testCase, c); err != nil {
		return err
	}
	if err := r.waitForReadiness(testCase, c); err != nil {
		return err
	}
	completed := make(chan completion, 1)
	go func() { completed <- completion{testCase.workload.run(c), time.Now()} }()
	err := c.waitUntil("the start of the work", func() bool {
		return len(completed) > 0 || (!testCase.workload.isIdle && testCase.StopSignal != 0 && testCase.workload.hasStarted(c))
	})
	if err != nil && len(completed) == 0 && testCase.StopSignal != 0 {
		return err
	}
	startCount := c.countEvents("started")
	signalTime := time.Now()
	if testCase.StopSignal != 0 {
		if err := syscall.Kill(c.pid, testCase.StopSignal); err != nil {
			return fmt.Errorf("the init exited before the stop signal: %w", err)
		}
	}
	select {
	case <-c.exited:
	case <-time.After(r.StopTimeout):
		return fmt.Errorf("the init is still running after %v", r.StopTimeout)
	}
	work := <-completed
	switch {
	case work.outcome != done:
		return fmt.Errorf("the work was aborted: %s", work.outcome)
	case work.time.Before(signalTime) && testCase.StopSignal != 0 && !testCase.workload.isIdle:
		return errWorkEndedEarly
	case c.countEvents("started") != startCount:
		return errors.New("a program started after the stop signal")
	}
	result.ExitLatency = max(min(c.exitTime.Sub(work.time), c.exitTime.Sub(signalTime)), 0)
	return checkExit(testCase, c)
}

func (r *Runner) startContainer(testCase *Case, c *container) error {
	if err := c.writeFiles(testCase.files); err != nil {
		return err
	}
	command := slices.Concat(r.Init, []string{"--"}, testCase.command)
	if testCase.Options != nil {
		command = slices.Concat(r.Init, testCase.Options)
	}
	if testCase.UsesSystemImage {
		return c.startInDocker(command)
	}
	return c.startInNamespaces(r.BinDirectory, command)
}

func (r *Runner) waitForReadiness(testCase *Case, c *container) error {
	if testCase.workload.isReady == nil {
		return nil
	}
	isReady := func() bool {
		return c.countEvents("started") >= testCase.startCount && (testCase.port == "" || c.isListening(testCase.port)) &&
			testCase.workload.isReady(c) && (!testCase.scriptExits || !c.isScriptRunning())
	}
	if err := c.waitUntil("readiness", isReady); err != nil {
		return err
	}
	time.Sleep(r.Age)
	if testCase.firstSignal == 0 {
		return nil
	}
	if err := syscall.Kill(c.pid, testCase.firstSignal); err != nil {
		return err
	}
	return c.waitUntil("readiness after the first signal", isReady)
}

func (c *container) isScriptRunning() bool {
	snapshot := procfs.NewSnapshot()
	init := snapshot.GetProcess(c.pid)
	if init == nil {
		return false
	}
	procfs.LoadDescendants(snapshot, []*procfs.Process{init})
	return slices.ContainsFunc(init.Children, func(p *procfs.Process) bool { return p.Comm == "entrypoint.sh" && p.PGID == p.PID })
}

func checkExit(testCase *Case, c *container) error {
	expectedStatuses := []int{0}
	if testCase.StopSignal != 0 {
		expectedStatuses = append(expectedStatuses, 128+int(syscall.SIGTERM), 128+int(testCase.StopSignal))
	}
	switch {
	case testCase.expectedFile != "" && !strings.Contains(c.readFile(testCase.expectedFile), testCase.expectedText):
		return fmt.Errorf("%s does not contain %q", testCase.expectedFile, testCase.expectedText)
	case testCase.removedFile != "" && c.hasFile(testCase.removedFile):
		return fmt.Errorf("%s still exists", testCase.removedFile)
	case !slices.Contains(expectedStatuses, c.exitStatus):
		return fmt.Errorf("exit status %d, expected one of %v", c.exitStatus, expectedStatuses)
	}
	return nil
}
