package supervise

import (
	"fmt"
	"slices"
)

// State is a child's position in its lifecycle.
type State int

const (
	Waiting    State = iota // For its dependencies, or its next scheduled run.
	Starting                // Spawned, and not ready.
	Running                 // Ready; for a job, in progress.
	Stopping                // Its stop has begun.
	Restarting              // To be spawned at its startTime.
	Stopped                 // By a control command or a shutdown, or not started yet with autostart = false.
	Done                    // Exited successfully by itself.
	Failed
)

var stateNames = [...]string{"waiting", "starting", "running", "stopping", "restarting", "stopped", "done", "failed"}

// String returns the name that curfew status shows.
func (s State) String() string { return stateNames[s] }

// transitions lists the states that may follow each state.
var transitions = [...][]State{
	Waiting:    {Waiting, Starting, Restarting, Stopped, Failed},
	Starting:   {Running, Stopping, Restarting, Stopped, Done, Failed},
	Running:    {Waiting, Stopping, Restarting, Stopped, Done, Failed},
	Stopping:   {Waiting, Restarting, Stopped, Done, Failed},
	Restarting: {Starting, Restarting, Waiting, Stopped, Failed},
	Stopped:    {Waiting, Restarting},
	Done:       {Waiting, Restarting},
	Failed:     {Waiting, Restarting},
}

// setState is the only writer of a child's state.
func (s *Supervisor) setState(c *child, next State) {
	if !slices.Contains(transitions[c.state], next) {
		panic(fmt.Sprintf("invalid transition of %s from %s to %s", c.ID, c.state, next))
	}
	c.state = next
	s.changed = true
}

// desiredState is what a control command has requested for the end of a child's current stop.
type desiredState int

const (
	desiredByPolicy desiredState = iota // No request; the restart policy applies.
	desiredStopped
	desiredRestarted
)
