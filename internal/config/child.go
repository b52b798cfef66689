package config

import (
	"reflect"
	"slices"
	"strconv"
	"syscall"
	"time"

	"curfew/signals"
)

// ChildID identifies a child.
type ChildID struct {
	Name    string
	Replica int // From 1; 0 for a child that has no replicas.
}

func (id ChildID) String() string {
	if id.Replica == 0 {
		return id.Name
	}
	return id.Name + "." + strconv.Itoa(id.Replica)
}

// Unset is the value of GracePeriod, MaxRestarts, RestartDelay and Umask when they are not configured.
const Unset = -1

// Child is one supervised command.
type Child struct {
	ID   ChildID
	Args []string

	IsJob          bool          // It is a once job, or has a Schedule.
	Schedule       *Schedule     // nil for none.
	IsManual       bool          // It starts only by a control command.
	Timeout        time.Duration // Of one execution of a job; 0 for none.
	Dependencies   []ChildID
	ReadinessProbe *Probe
	LivenessProbe  *Probe
	Restart        RestartPolicy
	MaxRestarts    int
	RestartDelay   time.Duration
	Essential      bool
	Follow         FollowPolicy

	GracePeriod  time.Duration
	StopSignal   syscall.Signal // 0 for each program's default.
	NoStopSignal bool           // PreStop is expected to end the child.
	PreStop      []string
	PostStop     []string
	StopTarget   signals.Target
	Drain        DrainPolicy
	OKExit       []int
	Signals      map[syscall.Signal]syscall.Signal // A value of 0 drops the signal.

	User     string
	Dir      string
	Env      map[string]string
	EnvFiles []*EnvFile
	Secrets  []string
	Umask    int
	LogFiles [2]LogFile // For standard output and standard error.

	ChildPolicy
}

// LogFile is a file that gets a copy of a child's output.
type LogFile struct {
	Path      string // Empty for none. With /dev/null, the output goes nowhere else either.
	MaxSize   int64  // 0 for no rotation.
	KeepCount int    // Of rotated files.
}

// HasName reports whether name refers to the child, alone or with others.
func (c *Child) HasName(name string) bool {
	return name == c.ID.Name || (c.ID.Replica != 0 && name == c.ID.String()) || slices.Contains(c.Aliases, name)
}

// IsOnceJob reports whether the child is a job that has no schedule.
func (c *Child) IsOnceJob() bool { return c.IsJob && c.Schedule == nil }

// HasSameDefinition compares everything but the children's positions in the order.
func (c *Child) HasSameDefinition(other *Child) bool {
	getDefinition := func(child Child) Child {
		child.Dependencies = nil
		if child.Schedule != nil {
			child.Schedule = &Schedule{Text: child.Schedule.Text + " " + child.Schedule.Location.String()}
		}
		return child
	}
	return reflect.DeepEqual(getDefinition(*c), getDefinition(*other))
}

// ChildPolicy holds a child's behaviour that depends on the mode and has no config key.
type ChildPolicy struct {
	DisplayName  string   // The name in messages.
	Aliases      []string // Further names for control commands, such as that of its group.
	Source       Source
	Stdin        StdinSource
	TimeoutStart TimeoutStart

	// An exit before MinUptime is a failed start. That is retried MaxStartRetries times, whatever Restart is.
	MinUptime       time.Duration
	MaxStartRetries int
	RetriesStart    bool

	CountsForHealth    bool // Although it is not essential.
	ExitZeroFails      bool // 0 is not among its expected exit codes.
	KeepsUserVariables bool // User does not set HOME and USER.
	MergesStderr       bool // Its standard error is its standard output.
	TakesForeground    bool // It becomes the terminal's foreground process group.
	WritesToTerminal   bool // Its output to a terminal is not prefixed.
	StopsFirst         bool // It precedes the stages of StopOrder.
	OrderedByRole      bool // Its position among the others that have this field comes from its processes.
	DetectsJobs        bool // It is not followed if it leaves only agents, or is a script that ended with a job.
	MainStatusOnly     bool // Its status is always that of its main process.
	MustComplete       bool // Death by its stop signal is a failure.
	InheritsStopSignal bool // It gets the stop signals that curfew receives, repeated ones too.
	ForwardsUnhandled  bool // It gets forwarded signals that it has no handler for.
	ForwardsResize     bool // It gets the terminal's SIGWINCH, even if that stops its program.
	Unsignaled         bool // It gets no signal but the final SIGKILL: the request of a drill.
}

// Source is where a child was defined, which decides whether a hint names a key or an option.
type Source int

const (
	SourceConfigFile Source = iota
	SourceProcfile
	SourceSupervisord
	SourceCommandLine
)

// StdinSource is a child's standard input.
type StdinSource int

const (
	StdinNull     StdinSource = iota
	StdinBlocking             // A pipe that never has data or reaches end of file.
	StdinPTY                  // The pty of its standard output, for curfew attach.
	StdinInherit              // curfew's own, with its session and its other inherited descriptors.
)

// TimeoutStart is the event from which a child's stop timeout counts.
type TimeoutStart int

const (
	AtStopStart TimeoutStart = iota
	AtMainExit
)

// RestartPolicy is the value of the key restart.
type RestartPolicy string

const (
	RestartNo        RestartPolicy = "no"
	RestartOnFailure RestartPolicy = "on-failure"
	RestartAlways    RestartPolicy = "always"
)

// FollowPolicy is the value of the key follow.
type FollowPolicy string

const (
	FollowAuto   FollowPolicy = "auto"
	FollowAlways FollowPolicy = "always"
	FollowNever  FollowPolicy = "never"
)

// DrainPolicy is the value of the key drain.
type DrainPolicy string

const (
	DrainAuto   DrainPolicy = "auto"
	DrainAlways DrainPolicy = "always"
	DrainNever  DrainPolicy = "never"
)
