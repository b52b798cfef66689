package shell

import (
	"slices"
	"strings"
)

// This file derives what a script's waits mean for its other commands.

// joinJobs sets IsJoined and WaitFollowup for the jobs that a foreground wait joins.
func joinJobs(commands []*Command) {
	var jobs []*Command
	for _, command := range commands {
		switch {
		case command.Background:
			jobs = append(jobs, command)
		case command.Program() == "wait" && !slices.Contains(command.Words, "-n"):
			isNamed := func(job *Command) bool {
				isLast := job == jobs[len(jobs)-1] && slices.Contains(command.Words, lastJobExpansion)
				return isLast || (job.jobExpansion != "" && slices.Contains(command.Words, job.jobExpansion))
			}
			joinsAll := !slices.ContainsFunc(jobs, isNamed) // It has no operand, or a list of pids.
			for _, job := range jobs {
				if joinsAll || isNamed(job) {
					job.IsJoined = true
					job.WaitFollowup = command.Followup
				}
			}
			jobs = slices.DeleteFunc(jobs, func(job *Command) bool { return job.IsJoined })
		}
	}
}

// markPolling sets IsPolling.
func markPolling(commands []*Command) {
	followsRealWork := false
	for _, command := range commands {
		command.IsPolling = command.InWaitLoop && !command.inItemLoop && (!followsRealWork || command.Followup != RealWork)
		followsRealWork = followsRealWork || (command.Work == RealWork && !command.InWaitLoop && !command.IsDynamic)
	}
}

// IsWaitCommand reports whether a program's arguments show that it only waits for a dependency, as in
// "manage.py wait_for_db".
func IsWaitCommand(args []string) bool {
	separatorRemover := strings.NewReplacer("-", "", "_", "")
	return slices.ContainsFunc(args, func(arg string) bool {
		name := separatorRemover.Replace(arg[strings.LastIndexByte(arg, '/')+1:])
		return !strings.HasPrefix(arg, "-") && (strings.HasPrefix(name, "waitfor") || strings.HasPrefix(name, "waiton"))
	})
}
