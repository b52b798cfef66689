package cli

import (
	"fmt"
	"os"
	"slices"
	"syscall"

	"curfew/internal/config"
	"curfew/internal/config/load"
	"curfew/internal/control"
	"curfew/internal/procfs"
	"curfew/internal/sockdiag"
	"curfew/internal/spawn"
	"curfew/signals/routing"
	"curfew/supervise"
)

// singleCommand is a running curfew that has no config, and so no control socket.
type singleCommand struct {
	snapshot procfs.Snapshot
	instance *procfs.Process
	environ  []string
	child    *config.Child
}

// findSingleCommand returns nil if the container or the directory has none.
func findSingleCommand() *singleCommand {
	snapshot := procfs.NewSnapshot()
	for _, instance := range control.ListLocalInstances(snapshot) {
		environ := instance.ReadEnviron()
		if child := loadSingleCommand(instance.Args(), environ); child != nil {
			return &singleCommand{snapshot, instance, environ, child}
		}
	}
	return nil
}

// explainStop classifies the command's tree in this process.
func (c *singleCommand) explainStop() (explanations []supervise.Explanation) {
	instance := c.instance
	procfs.LoadDescendants(c.snapshot, []*procfs.Process{instance})
	input := routing.Input{Roots: instance.Children, Network: routing.NewNetwork(sockdiag.NewTable())}
	// curfew starts the command as the leader of a process group in its own session.
	if index := slices.IndexFunc(input.Roots, func(p *procfs.Process) bool { return p.PGID == p.PID && p.SID == instance.SID }); index >= 0 {
		input.MainPID = input.Roots[index].PID
	}
	options := supervise.NewRoutingOptions(c.child, syscall.SIGTERM)
	options.Stdin = instance.Stdin().Path
	options.LoadMainScript = (&spawn.Spec{Args: c.child.Args, Env: c.environ, Dir: fmt.Sprintf("/proc/%d/cwd", instance.PID)}).LoadScript
	for _, explanation := range routing.NewStop(options).Explain(input) {
		if explanation.Process.PID != os.Getpid() {
			explanations = append(explanations, supervise.Explanation{Child: c.child, Explanation: explanation})
		}
	}
	return explanations
}

// loadSingleCommand returns the child of a curfew with these args, or nil if it runs no single command.
func loadSingleCommand(args, environ []string) *config.Child {
	in := parseSingleCommand(args)
	if in == nil {
		return nil
	}
	request, err := in.buildLoadRequest(environ)
	if err != nil {
		return nil
	}
	request.Overrides = slices.DeleteFunc(request.Overrides, func(override load.Override) bool { return override.Key == "env_file" })
	cfg, err := load.Load(request)
	if err != nil {
		return nil
	}
	return cfg.Children[0]
}
