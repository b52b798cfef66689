package eventloop

import (
	"slices"
	"syscall"

	"curfew/internal/config"
	"curfew/internal/control"
	"curfew/internal/humanize"
	"curfew/internal/logs"
)

// stream implements control.Stream. Its methods run on a connection's goroutines.
type stream struct {
	*logs.Subscription
	loop  *loop
	child config.ChildID // For an attached client.
}

func (l *loop) openLogs(request control.Request, named []*config.Child) control.Response {
	children := selectOrAll(named, l.cfg)
	isCaptured := func(child *config.Child) bool {
		return l.log.Mode() != logs.Inherit || child.Stdin == config.StdinPTY || child.LogFiles != [2]config.LogFile{}
	}
	const fix = "in the mode inherit; start it with --log prefix or --log json, or use docker logs"
	var response control.Response
	switch uncaptured := slices.DeleteFunc(slices.Clone(children), isCaptured); len(uncaptured) {
	case len(children):
		return newErrorResponse(1, "curfew does not see the children's output %s", fix)
	case 0:
	default:
		response.Message = "curfew does not see the output of " + humanize.JoinList(listNames(uncaptured), "and") + " " + fix
	}
	query := logs.Query{Names: listNames(children), LineCount: request.LineCount, Follows: request.Follows, Style: logs.Style{IsTerminal: request.IsTerminal, HasColor: request.HasColor}}
	query.SelectsNewChild = func(name string) bool { // Emit calls it after it has set l.cfg.
		return len(request.Names) == 0 || slices.ContainsFunc(l.cfg.Children, func(child *config.Child) bool {
			return child.ID.String() == name && slices.ContainsFunc(request.Names, child.HasName)
		})
	}
	response.OpenStream = func() control.Stream { return &stream{Subscription: l.log.Subscribe(query), loop: l} }
	return response
}

func (l *loop) openConsole(children []*config.Child) control.Response {
	child := children[0]
	switch {
	case len(children) > 1:
		return newErrorResponse(2, "attach takes one child; name %s", humanize.JoinList(listNames(children), "or"))
	case child.Stdin != config.StdinPTY && child.Source == config.SourceProcfile:
		return newErrorResponse(1, "%s has no terminal to attach to; a Procfile's children have one when curfew's output is a terminal", child.ID)
	case child.Stdin != config.StdinPTY:
		return newErrorResponse(1, "%s has no terminal to attach to; set tty = true in its [[child]] table, and run curfew reload", child.ID)
	}
	return control.Response{OpenStream: func() control.Stream { return &stream{l.log.Attach(child.ID.String()), l, child.ID} }}
}

func (s *stream) HandleRequest(request control.Request) {
	supervisor := s.loop.supervisor
	switch {
	case request.Command == control.Resize:
		s.SetWindowSize(request.Rows, request.Columns)
		s.submit(func() { supervisor.HandleResizeRequest(s.child) })
	case request.Command == control.Input && s.WriteInput(request.Input):
		s.submit(func() { supervisor.HandleSignalRequest(s.child, syscall.SIGINT) })
	}
}

// submit runs action on the event loop, unless a reload has removed the child.
func (s *stream) submit(action func()) {
	s.loop.callbacks <- func() {
		if slices.ContainsFunc(s.loop.cfg.Children, func(child *config.Child) bool { return child.ID == s.child }) {
			action()
		}
	}
}
