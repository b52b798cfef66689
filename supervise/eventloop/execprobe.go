package eventloop

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"curfew/internal/envfile"
	"curfew/internal/procfs"
	"curfew/internal/spawn"
	"curfew/signals/routing"
	"curfew/supervise"
)

// execProbe is one attempt of an exec probe. Its tree is killed when it exits or is cancelled.
type execProbe struct {
	*auxiliaryProcess
	ctx              context.Context
	killWaitDeadline time.Duration
}

const (
	// execProbeKillTimeout is short because it must fit in the exit margin of a shutdown.
	execProbeKillTimeout = 100 * time.Millisecond
	maxProbeOutputPrefix = 16 << 10
	maxProbeOutputLength = 200
)

// runExecProbe performs one attempt. It must not be called on the event loop.
func (l *loop) runExecProbe(ctx context.Context, spec spawn.Spec, redactor *envfile.Redactor) error {
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	_ = unix.SetNonblock(pipe[0], true) // It cannot fail on a new pipe.
	output := os.NewFile(uintptr(pipe[0]), "")
	defer output.Close()
	defer context.AfterFunc(ctx, func() {
		output.Close()
		l.callbacks <- func() {} // Wakes the loop, for cleanUpExecProbes.
	})()

	spec.Stdio = [3]int{l.stdinFDs.nullFD, pipe[1], pipe[1]}
	result := make(chan error, 1)
	l.callbacks <- func() {
		defer unix.Close(pipe[1])
		if ctx.Err() == nil {
			l.startExecProbe(ctx, spec, result)
		}
	}
	// Read errors come only from cancellation, which the select reports.
	outputPrefix, _ := io.ReadAll(io.LimitReader(output, maxProbeOutputPrefix))
	_, _ = bufio.NewReader(output).Discard(math.MaxInt)
	select {
	case err := <-result:
		firstLine, _, _ := strings.Cut(strings.TrimSpace(string(outputPrefix)), "\n")
		if err != nil && firstLine != "" { // It is cut after the redaction, which needs whole values.
			return fmt.Errorf("%w, %.*q", err, maxProbeOutputLength, redactor.Redact(firstLine))
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *loop) startExecProbe(ctx context.Context, spec spawn.Spec, result chan<- error) {
	tree := l.tracker.CreateTree(false)
	spec.Tag = tree.Tag
	process, err := l.startAuxiliary(spec, func(exitCode int) {
		if exitCode == 0 {
			result <- nil
		} else {
			result <- fmt.Errorf("exit status %d", exitCode)
		}
	})
	if err != nil {
		l.tracker.RemoveTree(tree)
		result <- err
		return
	}
	l.tracker.AddProcess(tree, process.pid, spec.Args[0])
	l.execProbes[tree] = &execProbe{process, ctx, supervise.NoDeadline}
}

// cleanUpExecProbes kills the remaining processes of finished and cancelled attempts.
func (l *loop) cleanUpExecProbes() (nextDeadline time.Duration) {
	nextDeadline = supervise.NoDeadline
	for tree, attempt := range l.execProbes {
		if attempt.pid != 0 && attempt.ctx.Err() == nil {
			continue
		}
		roots, complete := l.tracker.RefreshTree(tree, procfs.NewSnapshot())
		for _, delivery := range routing.SelectKillDeliveries(roots, tree.Leader, l.sessionID) {
			_ = procfs.SendSignal(delivery.Process, delivery.Signal) // killWaitDeadline bounds the retries.
		}
		now := l.clock.now()
		attempt.killWaitDeadline = min(attempt.killWaitDeadline, now+execProbeKillTimeout)
		if (len(roots) == 0 && complete) || now >= attempt.killWaitDeadline {
			l.tracker.RemoveTree(tree)
			delete(l.execProbes, tree)
		} else {
			nextDeadline = now + supervise.AttributionRetryInterval
		}
	}
	return nextDeadline
}
