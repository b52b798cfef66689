package eventloop

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"curfew/internal/config"
	"curfew/internal/control"
	"curfew/internal/humanize"
	"curfew/signals"
	"curfew/supervise"
	"curfew/supervise/stopplan"
)

// submitRequest is the control.Handler. It is called on a connection's goroutine, which also reads
// the config for the requests that need it.
func (l *loop) submitRequest(ctx context.Context, request control.Request) control.Response {
	var current reloadedConfig
	if request.Command == control.Reload || request.Command == control.Restart {
		current = l.readConfigAgain(request.Command == control.Reload)
	}
	reply := make(chan control.Response, 1)
	select {
	case l.callbacks <- func() { l.handleRequest(request, &client{ctx: ctx, reply: reply}, current) }:
	case <-ctx.Done():
	}
	select {
	case response := <-reply:
		return response
	case <-ctx.Done():
		return newErrorResponse(1, "curfew is not responding")
	}
}

func (l *loop) handleRequest(request control.Request, sender *client, current reloadedConfig) {
	children, err := l.cfg.FindChildren(request.Names...)
	isStart := request.Command == control.Start || request.Command == control.Restart || request.Command == control.Reload
	switch command := request.Command; {
	case err != nil:
		sender.reply <- newErrorResponse(2, "%v", err)
	case command == control.Ping:
		sender.reply <- control.Response{}
	case command == control.Describe:
		directory, _ := os.Getwd() // The client then keeps its own.
		variables := slices.DeleteFunc(os.Environ(), func(entry string) bool { return !strings.HasPrefix(entry, "CURFEW_") })
		sender.reply <- control.Response{Values: append([]string{directory, l.cfg.Path}, os.Args...), Output: strings.Join(variables, "\x00")}
	case command == control.Status:
		statuses := slices.DeleteFunc(l.supervisor.ListChildStatuses(), func(status supervise.ChildStatus) bool {
			return len(request.Names) > 0 && !slices.ContainsFunc(request.Names, status.Child.HasName)
		})
		sender.reply <- control.Response{Output: formatStatuses(statuses, request)}
	case command == control.Explain:
		sender.reply <- control.Response{Output: FormatExplanations(l.supervisor.Explain(), request.IsJSON)}
	case command == control.Health:
		sender.reply <- l.checkHealth(children)
	case command == control.Logs:
		sender.reply <- l.openLogs(request, children)
	case command == control.Attach && len(children) > 0:
		sender.reply <- l.openConsole(children)
	case command == control.Signal && request.Signal > 0 && request.Signal <= signals.Max:
		l.signalChildren(sender, children, syscall.Signal(request.Signal))
	case command == control.Stop && len(children) == 0:
		l.supervisor.Shutdown(supervise.CauseStopCommand)
		l.clients.await(sender, awaitShutdown, nil)
	case command == control.Stop:
		l.stopInOrder(sender, children)
	case !isStart:
		sender.reply <- newErrorResponse(2, "the running curfew does not support this request; use its own binary as the client")
	case l.supervisor.IsShuttingDown():
		sender.reply <- shuttingDownResponse
	case l.supervisor.IsReloading():
		sender.reply <- newErrorResponse(1, "a reload is stopping children; try again when it has finished")
	case command == control.Reload && l.clients.hasStagedRequest():
		sender.reply <- newErrorResponse(1, "a stop or restart of several children is in progress; try again when it has finished")
	case command == control.Reload:
		l.reload(sender, current)
	case len(children) == 0:
		sender.reply <- newErrorResponse(2, "%s needs a child's name", command)
	case command == control.Start:
		l.startChildren(sender, children)
	default:
		sender.response.Message = l.describeStaleDefinitions(children, current)
		l.restartInOrder(sender, children)
	}
}

func (l *loop) signalChildren(sender *client, children []*config.Child, sig syscall.Signal) {
	for _, child := range children {
		if !l.supervisor.HandleSignalRequest(child.ID, sig) {
			sender.addResult(newErrorResponse(1, "%s is %s and has no process to signal", child.ID, l.supervisor.GetState(child.ID)))
		}
	}
	sender.reply <- sender.response
}

// stopInOrder has no stages during a reload, which may remove a child before its stage.
func (l *loop) stopInOrder(sender *client, children []*config.Child) {
	if l.supervisor.IsReloading() {
		l.stopChildren(sender, children)
		return
	}
	for _, stage := range stopplan.GroupByStage(l.cfg, children) {
		sender.nextStages = append(sender.nextStages, func() { l.stopChildren(sender, stage) })
	}
	l.clients.resumable = append(l.clients.resumable, sender)
}

// restartInOrder restarts each child at once if no two of them have an order. Otherwise it stops all of
// them before it starts any.
func (l *loop) restartInOrder(sender *client, children []*config.Child) {
	if len(stopplan.GroupByStage(l.cfg, children)) == 1 {
		l.restartChildren(sender, children)
		return
	}
	l.stopInOrder(sender, children)
	sender.nextStages = append(sender.nextStages, func() {
		if l.supervisor.IsShuttingDown() {
			sender.reply <- shuttingDownResponse
		} else {
			l.clients.await(sender, awaitReady, l.supervisor.HandleOrderedStartRequest(children))
		}
	})
}

func (l *loop) stopChildren(sender *client, children []*config.Child) {
	var pending []config.ChildID
	for _, child := range children {
		l.clients.complete(awaitReady, child.ID, newErrorResponse(1, "%s was stopped by another command", child.ID))
		if l.supervisor.HandleStopRequest(child.ID) {
			pending = append(pending, child.ID)
		}
	}
	l.clients.await(sender, awaitStop, pending)
}

func (l *loop) startChildren(sender *client, children []*config.Child) {
	var pending []config.ChildID
	for _, child := range children {
		if l.supervisor.HandleStartRequest(child.ID) {
			pending = append(pending, child.ID)
		}
	}
	l.clients.await(sender, awaitReady, pending)
}

func (l *loop) restartChildren(sender *client, children []*config.Child) {
	var pending []config.ChildID
	for _, child := range children {
		l.supervisor.HandleRestartRequest(child.ID)
		pending = append(pending, child.ID)
	}
	l.clients.await(sender, awaitReady, pending)
}

// checkHealth checks the named children or, if there are none, all that count for health.
func (l *loop) checkHealth(named []*config.Child) control.Response {
	if l.supervisor.IsShuttingDown() {
		return newErrorResponse(1, "stopping")
	}
	var unready []string
	for _, child := range selectOrAll(named, l.cfg) {
		isChecked := len(named) > 0 || l.supervisor.CountsForHealth(child.ID)
		if isChecked && !l.supervisor.IsReady(child.ID) {
			unready = append(unready, fmt.Sprintf("%s is %s", child.ID, l.supervisor.GetState(child.ID)))
		}
	}
	if unready != nil {
		return newErrorResponse(1, "not ready: %s", humanize.JoinList(unready, "and"))
	}
	return control.Response{}
}

func selectOrAll(named []*config.Child, cfg *config.Config) []*config.Child {
	if len(named) == 0 {
		return cfg.Children
	}
	return named
}

func listNames(children []*config.Child) (names []string) {
	for _, child := range children {
		names = append(names, child.ID.String())
	}
	return names
}
