package cli

import (
	"fmt"
	"strings"
)

const version = "0.2.0"

const usage = `curfew is an init that lets every process finish its work, in order and in time.

Run:
  curfew [OPTION...] -- COMMAND [ARG...]      a single command
  curfew -c PATH [OPTION...] [-- COMMAND...]  a config, and a command beside it
  curfew                                      the curfew.toml or Procfile here
  curfew run [--as NAME] -- COMMAND [ARG...]  a command in its environment

Before running:
  curfew check [-c PATH]                      list a config's errors
  curfew plan [-c PATH] [--json]              show the slowest possible stop
  curfew drill [-c PATH] [-- COMMAND...]      test a shutdown during COMMAND

While running:
  curfew status [--json] [NAME...] | health [NAME...]
  curfew explain [--json]                     show what a stop would do now
  curfew logs [-f] [-n N] [NAME...]           show recent output
  curfew attach NAME                          use its terminal; Ctrl-] detaches
  curfew start NAME... | stop [NAME...] | restart NAME... | signal SIG NAME...
  curfew reload                               apply the changes in the config

Options:
  -c, --config PATH     TOML (file or directory), Procfile or supervisord file
  --only NAME,...       run only these children and their dependencies
  --except NAME,...     run all but these
  --platform NAME       the platform that check, plan and drill assume
  -v, -q                log debug messages, or only warnings
  -h, --help, --version

For a Procfile:
  -m NAME=N,...         the number of processes for each line
  -p PORT               the first line's PORT
  --can-die NAME,...    their exit does not end the run
  --auto-restart NAME,...  restart them whenever they exit
`

func formatHelp() string {
	var b strings.Builder
	b.WriteString(usage)
	writeOptions := func(options []keyOption) {
		for _, o := range options {
			fmt.Fprintf(&b, "  %-21s %s\n", "--"+o.name+" "+o.argument, o.help)
		}
	}
	b.WriteString("\nFor the run (also as variables, such as CURFEW_STOP_TIMEOUT):\n")
	writeOptions(runOptions)
	b.WriteString("\nFor COMMAND (also as variables; the first three also for a Procfile):\n")
	writeOptions(commandOptions)
	return b.String()
}
