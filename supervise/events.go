package supervise

import (
	"syscall"
	"time"

	"curfew/internal/config"
	"curfew/internal/procfs"
	"curfew/signals/routing"
)

// Event is one of the types in this file.
type Event any

// Events of a child's start and run.
type (
	ChildStarted struct {
		Child *config.Child
		PID   int
	}
	SpawnFailed struct {
		Child      *config.Child
		Err        error
		RetryDelay time.Duration // 0 if there is no retry.
	}
	// ChildReady is emitted when a child's readiness probe passes, or at its spawn if it has none.
	ChildReady struct {
		Child   *config.Child
		Elapsed time.Duration
	}
	ReadinessPending struct {
		Child   *config.Child
		Elapsed time.Duration
		Err     error // The probe's last result; nil if there has been none.
	}
	ReadinessTimedOut struct {
		Child *config.Child
		Err   error
	}
	JobPending struct {
		Child   *config.Child
		Elapsed time.Duration
	}
	JobTimedOut struct{ Child *config.Child }
	// RunSkipped is emitted when a scheduled run is due and the one before it has not ended.
	RunSkipped     struct{ Child *config.Child }
	LivenessFailed struct {
		Child        *config.Child
		FailureCount int
		Err          error
	}
	// FollowingStarted is emitted when a main process has exited and its descendants replace it.
	FollowingStarted struct {
		Child     *config.Child
		Processes []*procfs.Process
	}
	// RemainingProcessesFound is emitted when a main process has exited and its descendants are stopped.
	RemainingProcessesFound struct {
		Child     *config.Child
		ExitCode  int
		Processes []*procfs.Process
	}
	ChildEnded struct {
		Child        *config.Child
		Cause        EndCause
		Status       int
		Duration     time.Duration // Of the stop for EndedByStop, otherwise of the execution.
		StopTimeout  time.Duration // NoDeadline if there was none.
		Action       EndAction
		RestartDelay time.Duration
		// ExhaustedRestarts is true if the child would have been restarted but for MaxRestarts or MaxStartRetries.
		ExhaustedRestarts bool
	}
)

// EndCause is the way in which an execution ended.
type EndCause int

const (
	EndedByExit EndCause = iota
	EndedByStop
	EndedBySpawnError
)

// EndAction is the consequence of the end of an execution.
type EndAction int

const (
	ActionNone         EndAction = iota
	ActionRestart                // By the restart policy.
	ActionShutDown               // The child is essential.
	ActionApplyRequest           // A control command requested the stop.
)

// Events of a stop. Child is nil for the stop of the unowned orphans.
type (
	SignalSent struct {
		Child   *config.Child
		Process *procfs.Process
		Signal  syscall.Signal
	}
	SignalFailed struct {
		SignalSent
		Err error
	}
	// SignalSkipped is emitted when a signal is not forwarded because no process handles it.
	SignalSkipped struct {
		Child  *config.Child
		Signal syscall.Signal
	}
	// PreStopFailed has Err if the command did not start, and otherwise ExitCode.
	PreStopFailed struct {
		Child    *config.Child
		Err      error
		ExitCode int
	}
	// PostStopFailed has Err if the command did not start, and otherwise ExitCode.
	PostStopFailed struct {
		Child    *config.Child
		Err      error
		ExitCode int
	}
	PreStopTimedOut struct{ StopProgress }
	// DrainStarted is emitted when a stop signal waits for the requests in flight.
	DrainStarted struct {
		Child *config.Child
		routing.Drain
	}
	// RequestsDropped is emitted when a process dies of its stop signal with requests in flight.
	RequestsDropped struct {
		Child *config.Child
		routing.Drain
	}
	// StopEscalated lists the processes that were signalled because of the escalation deadline.
	StopEscalated struct{ StopProgress }
	StopPending   struct{ StopProgress }
	// SuccessorsUnblocked is emitted when a stop timeout expires and the child is not killed.
	SuccessorsUnblocked struct{ StopProgress }
	// StoreDeferred is emitted when a crash-safe store is left running for such a child.
	StoreDeferred struct{ Child *config.Child }
	ChildKilled   struct {
		StopProgress
		FirstSignal syscall.Signal // 0 if none was sent.
		Reason      KillReason
	}
	KillTimedOut  struct{ StopProgress }
	StopCompleted struct {
		StopProgress
		Outcome     StopOutcome
		FirstSignal syscall.Signal
		// AfterChildEnd is true if the processes were not a running child: a finished job's daemons,
		// or the unowned orphans. No ChildEnded follows.
		AfterChildEnd bool
	}
)

// StopProgress is the state of a stop at the time of an event.
type StopProgress struct {
	Child      *config.Child
	Elapsed    time.Duration
	Timeout    time.Duration
	Processes  []*procfs.Process
	IsPostStop bool // The processes are those of the child's post_stop.
}

// KillReason is the reason for a SIGKILL.
type KillReason int

const (
	KillOnTimeout KillReason = iota
	KillOnSecondInterrupt
	KillOnDrillTimeout
)

// StopOutcome is the way in which a stop ended.
type StopOutcome int

const (
	OutcomeExited StopOutcome = iota
	OutcomeKilled
	OutcomeAbandoned // Processes remained after SIGKILL.
)

// ShutdownStarted is emitted once.
type ShutdownStarted struct {
	Cause     ShutdownCause
	Signal    syscall.Signal // For CauseSignal.
	StopDelay time.Duration  // At most.
}

// ConfigReplaced is emitted when a reload has stopped the removed and changed children.
type ConfigReplaced struct {
	Config *config.Config
	// Starting lists the children that are to start now. ChildReady or ChildEnded follows for each.
	Starting []config.ChildID
}

// UnsentDataPending is emitted when the exit waits for closed connections to deliver their data.
type UnsentDataPending struct{ ByteCount int }

// UnsentDataLost is emitted when that wait times out.
type UnsentDataLost struct{ ByteCount int }
