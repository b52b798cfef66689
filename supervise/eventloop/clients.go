package eventloop

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"curfew/internal/config"
	"curfew/internal/control"
	"curfew/internal/humanize"
	"curfew/supervise"
)

// clients holds the control requests that wait for an event.
type clients struct {
	pending        []*client
	resumable      []*client // Their stage is complete, and another follows.
	killedChildren []string  // During the shutdown.
}

// awaitedEvent is what completes a client's request.
type awaitedEvent int

const (
	awaitReady awaitedEvent = iota
	awaitStop
	awaitReload
	awaitShutdown
)

// client is the sender of one request.
type client struct {
	ctx      context.Context // Done when it has disconnected.
	reply    chan<- control.Response
	response control.Response // So far.

	awaited  awaitedEvent
	children []config.ChildID // Those whose event has not come yet.

	// nextStages are the rest of a request for children that stop in order. Each ends with await.
	nextStages []func()

	changes   []childChange           // Of a reload.
	succeeded map[config.ChildID]bool // The children whose event has come, with no error.
}

func (c *client) sendResponse() {
	var output strings.Builder
	for _, change := range c.changes {
		if c.succeeded[change.id] {
			change.description += change.startSuffix
		}
		fmt.Fprintf(&output, "%s: %s\n", change.id, change.description)
	}
	c.response.Output += output.String()
	c.reply <- c.response
}

func newErrorResponse(exitCode int, format string, args ...any) control.Response {
	return control.Response{ExitCode: exitCode, Message: fmt.Sprintf(format, args...)}
}

var shuttingDownResponse = control.Response{ExitCode: 1, Message: "curfew is stopping"}

// addResult adds the outcome for one child to the response.
func (c *client) addResult(result control.Response) {
	c.response.ExitCode = max(c.response.ExitCode, result.ExitCode)
	c.response.Message = strings.Trim(c.response.Message+"\n"+result.Message, "\n")
}

// await replies to sender when each of children has had its event. It also drops the clients that
// have disconnected.
func (cs *clients) await(sender *client, awaited awaitedEvent, children []config.ChildID) {
	sender.awaited = awaited
	if len(children) == 0 && (awaited == awaitReady || awaited == awaitStop) {
		cs.finishStage(sender)
		return
	}
	sender.succeeded = map[config.ChildID]bool{}
	sender.children = slices.Clone(children)
	cs.pending = append(slices.DeleteFunc(cs.pending, func(other *client) bool { return other.ctx.Err() != nil && len(other.nextStages) == 0 }), sender)
}

func (cs *clients) finishStage(c *client) {
	if len(c.nextStages) == 0 {
		c.sendResponse()
	} else {
		cs.resumable = append(cs.resumable, c)
	}
}

// runNextStages is separate from finishStage, which runs inside a step of the supervisor. It reports
// whether it ran any.
func (cs *clients) runNextStages() bool {
	resumable := cs.resumable
	cs.resumable = nil
	for _, c := range resumable {
		stage := c.nextStages[0]
		c.nextStages = c.nextStages[1:]
		stage()
	}
	return resumable != nil
}

// hasStagedRequest reports whether a request will act on further children.
func (cs *clients) hasStagedRequest() bool {
	return cs.resumable != nil || slices.ContainsFunc(cs.pending, func(c *client) bool { return len(c.nextStages) > 0 })
}

// complete gives result to the clients that await an event of id. A failure to start ends the
// whole request, since the other children may be waiting for that one.
func (cs *clients) complete(awaited awaitedEvent, id config.ChildID, result control.Response) {
	cs.pending = slices.DeleteFunc(cs.pending, func(c *client) bool {
		index := slices.Index(c.children, id)
		if c.awaited != awaited || index < 0 {
			return false
		}
		c.addResult(result)
		c.succeeded[id] = result.ExitCode == 0
		c.children = slices.Delete(c.children, index, index+1)
		isComplete := len(c.children) == 0 || (awaited == awaitReady && result.ExitCode != 0)
		if isComplete {
			cs.finishStage(c)
		}
		return isComplete
	})
}

// removeAll returns the clients that await one of events.
func (cs *clients) removeAll(events ...awaitedEvent) (removed []*client) {
	cs.pending = slices.DeleteFunc(cs.pending, func(c *client) bool {
		if slices.Contains(events, c.awaited) {
			removed = append(removed, c)
		}
		return slices.Contains(events, c.awaited)
	})
	return removed
}

// replyToClients completes the requests that wait for event.
func (l *loop) replyToClients(event supervise.Event) {
	switch e := event.(type) {
	case supervise.ChildReady:
		l.clients.complete(awaitReady, e.Child.ID, control.Response{})
	case supervise.SpawnFailed:
		for _, c := range l.clients.pending {
			if c.awaited == awaitReady && slices.Contains(c.children, e.Child.ID) {
				c.addResult(newErrorResponse(0, "%s: %v", e.Child.ID, e.Err))
			}
		}
	case supervise.ChildEnded:
		l.clients.complete(awaitStop, e.Child.ID, control.Response{})
		switch {
		case e.Action == supervise.ActionApplyRequest:
		case e.Child.IsJob && e.Status == 0:
			l.clients.complete(awaitReady, e.Child.ID, control.Response{})
		default:
			l.clients.complete(awaitReady, e.Child.ID, newErrorResponse(1, "%s", formatChildEnd(e)))
		}
	case supervise.StopCompleted:
		if e.Child == nil {
			return
		}
		l.clients.complete(awaitStop, e.Child.ID, newStopResponse(e))
		if e.Outcome != supervise.OutcomeExited && l.supervisor.IsShuttingDown() {
			l.clients.killedChildren = append(l.clients.killedChildren, e.Child.ID.String())
		}
	case supervise.ConfigReplaced:
		for _, c := range l.clients.removeAll(awaitReload) {
			l.clients.await(c, awaitReady, e.Starting)
		}
	case supervise.ShutdownStarted:
		for _, c := range l.clients.removeAll(awaitReady, awaitReload) {
			c.reply <- shuttingDownResponse
		}
	}
}

// failBlockedClients replies to the clients whose next child waits for one that will not start by itself.
func (l *loop) failBlockedClients() {
	for _, c := range slices.Clone(l.clients.pending) {
		if c.awaited != awaitReady || len(c.children) == 0 {
			continue
		}
		id := c.children[0]
		if blocker := l.supervisor.FindBlocker(id); blocker != nil {
			l.clients.complete(awaitReady, id, newErrorResponse(1, "%s waits for %s, which is %s; run curfew start %[2]s", id, blocker.ID, l.supervisor.GetState(blocker.ID)))
		}
	}
}

func newStopResponse(e supervise.StopCompleted) control.Response {
	switch e.Outcome {
	case supervise.OutcomeAbandoned:
		return newErrorResponse(1, "processes of %s are still running after SIGKILL", e.Child.ID)
	case supervise.OutcomeKilled:
		return newErrorResponse(0, "%s did not stop within %s; sent SIGKILL", e.Child.ID, humanize.FormatDuration(e.Timeout))
	}
	return control.Response{}
}

// replyToAllClients is called when the shutdown is complete.
func (l *loop) replyToAllClients() {
	var response control.Response
	if killed := l.clients.killedChildren; killed != nil {
		response.Message = "stopped, but had to kill " + humanize.JoinList(killed, "and")
	}
	for _, c := range slices.Concat(l.clients.pending, l.clients.resumable) {
		c.reply <- response
	}
}
