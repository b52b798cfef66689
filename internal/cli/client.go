package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"curfew/internal/config/load"
	"curfew/internal/control"
	"curfew/internal/tty"
	"curfew/supervise/eventloop"
)

var clientCommands = []string{
	control.Status, control.Explain, control.Health, control.Start, control.Stop, control.Restart, control.Signal, control.Reload, control.Logs, control.Attach,
}

func isClientCommand(name string) bool { return slices.Contains(clientCommands, name) }

// getClientOperands returns the operand synopsis of a control subcommand.
func getClientOperands(subcommand string) string {
	switch subcommand {
	case control.Start, control.Restart:
		return "NAME..."
	case control.Status, control.Stop, control.Health, control.Logs:
		return "[NAME...]"
	case control.Signal:
		return "SIG NAME..."
	case control.Attach:
		return "NAME"
	}
	return ""
}

// runControlCommand returns an error only for invalid usage.
func (in *invocation) runControlCommand() (status int, err error) {
	request, err := in.buildControlRequest()
	if err != nil {
		return 0, err
	}
	selector, err := in.newSelector()
	if err != nil {
		return 0, err
	}
	response, client, err := control.SendRequest(selector, request)
	if err != nil && in.path == "" {
		switch command := findSingleCommand(); {
		case command == nil:
		case request.Command == control.Explain:
			fmt.Print(eventloop.FormatExplanations(command.explainStop(), in.json))
			return 0, nil
		default:
			err = fmt.Errorf("%w. The curfew here runs a single command, for which only explain works", err)
		}
	}
	if err != nil {
		return reportError(1, err), nil
	}
	fmt.Print(response.Output)
	status = min(response.ExitCode, in.usageStatus)
	if response.Message != "" {
		reportError(status, errors.New(response.Message))
	}
	switch {
	case status != 0:
	case request.Command == control.Logs:
		if err := client.CopyOutput(os.Stdout); err != nil {
			return reportError(1, err), nil
		}
	case request.Command == control.Attach:
		return attachTerminal(client, request.Names[0])
	}
	return status, nil
}

func (in *invocation) buildControlRequest() (control.Request, error) {
	request := control.Request{
		Command:    in.subcommand,
		Names:      in.operands,
		IsJSON:     in.json,
		IsTerminal: tty.IsTerminal(1),
		HasColor:   tty.SupportsColor(1),
		LineCount:  in.lineCount,
		Follows:    in.follows,
	}
	synopsis := getClientOperands(in.subcommand)
	maxCount := len(strings.Fields(synopsis))
	minCount := maxCount - strings.Count(synopsis, "[")
	hasTooMany := len(in.operands) > maxCount && !strings.Contains(synopsis, "...")
	switch {
	case in.subcommand == control.Start && len(in.operands) == 0:
		return request, errors.New("start needs a child's NAME; to start everything, run curfew with no subcommand")
	case len(in.options) > 0 || in.hasSelection() || in.platformName != "":
		return request, errors.New(in.subcommand + " takes only -c; the other options are for starting a run")
	case hasTooMany || len(in.operands) < minCount || slices.Contains(in.operands, ""):
		return request, errors.New(strings.TrimSpace("usage: curfew " + in.subcommand + " [-c PATH] " + synopsis))
	case in.subcommand == control.Attach && !tty.IsTerminal(0):
		return request, errors.New("attach needs a terminal as its standard input; in a container use docker exec -it, and for output alone use curfew logs -f")
	case in.subcommand == control.Signal:
		sig, err := load.ParseSignal(in.operands[0])
		request.Signal = int(sig)
		request.Names = in.operands[1:]
		return request, err
	}
	return request, nil
}
