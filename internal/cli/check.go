package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"curfew/internal/config"
	"curfew/internal/config/load"
	"curfew/supervise/eventloop"
)

// runCheck reports a config's errors. A user, directory or program that is missing on this host is
// only a warning, because it may exist on the target host.
func (in *invocation) runCheck() error {
	cfg, err := in.loadConfig()
	if err != nil {
		return err
	}
	if warning := eventloop.FormatBudgetWarning(cfg, in.platform); warning != "" {
		printDiagnostic("warning: " + warning)
	}
	lineCount := 0
	printWarning := func(prefix string, err error) {
		if err == nil {
			return
		}
		for line := range strings.SplitSeq(cfg.Redactor.Redact(err.Error()), "\n") {
			lineCount++
			if lineCount <= maxErrorLines {
				printDiagnostic("warning: " + prefix + line)
			}
		}
	}
	for _, warning := range cfg.Warnings {
		printWarning("", errors.New(warning))
	}
	checker := eventloop.NewHostChecker(load.EnvironmentBuilder{Config: cfg})
	printWarning("", checker.SharedError)
	for _, c := range cfg.Children {
		if lineCount >= maxErrorLines {
			break
		}
		err := checker.CheckChild(c, listCommands(c)...)
		if checker.Builder.HasInvalidFile {
			return cfg.Redactor.RedactError(fmt.Errorf("child %q: %w", c.ID, err))
		}
		printWarning(fmt.Sprintf("child %q: ", c.ID), err)
	}
	noun := "children"
	if len(cfg.Children) == 1 {
		noun = "child"
	}
	fmt.Printf("%s is valid: %d %s\n", cmp.Or(in.path, "the command line"), len(cfg.Children), noun)
	return nil
}

func listCommands(c *config.Child) [][]string {
	commands := [][]string{c.Args, c.PreStop, c.PostStop}
	for _, probe := range []*config.Probe{c.ReadinessProbe, c.LivenessProbe} {
		if probe != nil {
			commands = append(commands, probe.Args)
		}
	}
	return commands
}
