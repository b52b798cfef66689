package shell

import (
	"slices"
	"syscall"
	"time"

	"mvdan.cc/sh/v3/syntax"
)

// Inlining function calls can be exponential, so the analysis is bounded.
const (
	maxStatements = 20000
	maxCallDepth  = 8
)

// analyzer walks a syntax tree in execution order.
type analyzer struct {
	script              *Script
	parser              *syntax.Parser
	invocation          *Invocation
	parameters          []string
	variables           map[string]string // Those whose value is known.
	jobVariables        map[string]bool   // true if every assignment is of $!.
	functions           map[string]*syntax.Stmt
	trapActions         map[syscall.Signal][]string
	lastJob             []*Command // Those that $! refers to.
	callDepth           int
	sourcedSize         int
	remainingStatements int
}

func newAnalyzer(parser *syntax.Parser, invocation *Invocation) *analyzer {
	return &analyzer{
		script:              &Script{ExitsOnError: invocation.ExitsOnError, traps: map[syscall.Signal]*Trap{}},
		parser:              parser,
		invocation:          invocation,
		parameters:          invocation.Parameters,
		variables:           map[string]string{},
		jobVariables:        map[string]bool{},
		functions:           map[string]*syntax.Stmt{},
		trapActions:         map[syscall.Signal][]string{},
		remainingStatements: maxStatements,
	}
}

// flow is the result of analyzing a statement or a list of them.
type flow struct {
	commands   []*Command
	last       []*Command // See Script.LastCommands.
	alwaysLast bool       // One of last runs on every path.
	isEndless  bool
	exits      bool // It ends the shell on every path.
}

func (f flow) getWork() (work Work) {
	for _, command := range f.commands {
		work = max(work, command.Work)
		if command.Program() == "wait" && len(command.Words) > 1 { // A script that then waits for a certain job expects a command to end.
			work = max(work, TrivialWork)
		}
	}
	return work
}

func (f flow) addFollowup(work Work) {
	for _, command := range f.commands {
		if !command.endsFlow {
			command.Followup = max(command.Followup, work)
		}
	}
}

// joinSequence returns the flow of parts that run one after the other.
func joinSequence(parts ...flow) (joined flow) {
	var followup Work
	for _, part := range slices.Backward(parts) {
		part.addFollowup(followup)
		followup = max(followup, part.getWork())
		if !joined.alwaysLast {
			joined.last = append(joined.last, part.last...)
			joined.alwaysLast = part.alwaysLast
		}
	}
	for _, part := range parts {
		joined.commands = append(joined.commands, part.commands...)
		joined.isEndless = joined.isEndless || part.isEndless
		joined.exits = joined.exits || part.exits
	}
	for _, command := range joined.commands {
		command.endsFlow = command.endsFlow || joined.exits
	}
	return joined
}

// joinBranches returns the flow of alternatives, of which exactly one runs.
func joinBranches(branches ...flow) flow {
	joined := flow{alwaysLast: true}
	for _, branch := range branches {
		joined.commands = append(joined.commands, branch.commands...)
		joined.last = append(joined.last, branch.last...)
		joined.alwaysLast = joined.alwaysLast && (branch.alwaysLast || branch.exits)
	}
	return joined
}

func (a *analyzer) analyzeList(statements []*syntax.Stmt) flow {
	var parts []flow
	for _, statement := range statements {
		parts = append(parts, a.analyzeStatement(statement))
	}
	return joinSequence(parts...)
}

func (a *analyzer) analyzeStatement(statement *syntax.Stmt) flow {
	a.remainingStatements--
	if a.remainingStatements < 0 {
		return flow{}
	}
	var substitutions []flow
	for _, redirect := range statement.Redirs {
		substitutions = append(substitutions, a.analyzeSubstitutions(redirect.Word))
	}
	result := a.analyzeCommand(statement)
	if statement.Background || statement.Coprocess || statement.Disown {
		result = moveToBackground(result)
		a.lastJob = result.commands
	}
	return joinSequence(append(substitutions, result)...)
}

func moveToBackground(f flow) flow {
	for _, command := range f.commands {
		command.Background = true
		command.endsFlow = true
	}
	return flow{commands: f.commands, last: f.commands, alwaysLast: true}
}

// moveToSubshell keeps an exit in f from ending the enclosing shell.
func moveToSubshell(f flow) flow {
	for _, command := range f.commands {
		command.IsExec = false
		command.endsFlow = command.Background
	}
	return flow{commands: f.commands, last: f.last, alwaysLast: f.alwaysLast}
}

func (a *analyzer) analyzeCommand(statement *syntax.Stmt) flow {
	switch node := statement.Cmd.(type) {
	case *syntax.CallExpr:
		return joinSequence(a.analyzeSubstitutions(node), a.analyzeCall(node, statement.Redirs))
	case *syntax.DeclClause:
		a.recordAssignments(node.Args)
		return a.analyzeSubstitutions(node)
	case *syntax.Block:
		return a.analyzeList(node.Stmts)
	case *syntax.Subshell:
		return moveToSubshell(a.analyzeList(node.Stmts))
	case *syntax.BinaryCmd:
		return a.analyzeBinary(node)
	case *syntax.IfClause:
		return a.analyzeIf(node)
	case *syntax.CaseClause:
		branches := []flow{{}} // No pattern may match.
		for _, item := range node.Items {
			branches = append(branches, a.analyzeList(item.Stmts))
		}
		return joinBranches(branches...)
	case *syntax.WhileClause:
		condition := a.analyzeList(node.Cond)
		body := a.analyzeList(node.Do)
		if slices.ContainsFunc(condition.commands, func(command *Command) bool { return command.Program() == "read" }) {
			return analyzeItemLoop(joinSequence(condition, body), false)
		}
		return analyzeLoop(joinSequence(condition, body), isConstant(condition, !node.Until))
	case *syntax.ForClause:
		cStyle, isCStyle := node.Loop.(*syntax.CStyleLoop)
		return analyzeItemLoop(a.analyzeList(node.Do), isCStyle && cStyle.Cond == nil)
	case *syntax.FuncDecl:
		if node.Name != nil {
			a.functions[node.Name.Value] = node.Body
		}
	case *syntax.TimeClause:
		if node.Stmt != nil {
			return a.analyzeStatement(node.Stmt)
		}
	case *syntax.CoprocClause:
		return moveToBackground(a.analyzeStatement(node.Stmt))
	}
	return flow{}
}

// analyzeSubstitutions returns the commands of $(...) and <(...) in node.
func (a *analyzer) analyzeSubstitutions(node syntax.Node) (result flow) {
	syntax.Walk(node, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CmdSubst:
			result.commands = append(result.commands, moveToSubshell(a.analyzeList(node.Stmts)).commands...)
		case *syntax.ProcSubst:
			result.commands = append(result.commands, moveToSubshell(a.analyzeList(node.Stmts)).commands...)
		default:
			return true
		}
		return false
	})
	return result
}

func (a *analyzer) analyzeBinary(node *syntax.BinaryCmd) flow {
	left := a.analyzeStatement(node.X)
	right := a.analyzeStatement(node.Y)
	for _, command := range left.commands {
		command.GuardsNext = command.GuardsNext || node.Op == syntax.AndStmt
	}
	switch {
	case node.Op == syntax.AndStmt && left.alwaysLast: // The left side is a command that normally succeeds.
		return joinSequence(left, flow{commands: right.commands, last: right.last, alwaysLast: right.alwaysLast, isEndless: right.isEndless})
	case node.Op == syntax.AndStmt: // The left side is a test.
		return joinSequence(left, joinBranches(right, flow{}))
	case node.Op == syntax.OrStmt: // The right side handles a failure.
		left.commands = append(left.commands, right.commands...)
		return left
	}
	left = moveToSubshell(left)
	right = moveToSubshell(right)
	if len(left.commands) > 0 {
		for _, command := range right.commands {
			command.Upstream = left.commands[len(left.commands)-1]
		}
	}
	pipeline := left
	if right.getWork() > left.getWork() {
		pipeline = right
	}
	pipeline.commands = slices.Concat(left.commands, right.commands)
	return pipeline
}

func (a *analyzer) analyzeIf(node *syntax.IfClause) flow {
	switch {
	case node == nil:
		return flow{}
	case len(node.Cond) == 0: // else
		return a.analyzeList(node.Then)
	}
	return joinSequence(a.analyzeList(node.Cond), joinBranches(a.analyzeList(node.Then), a.analyzeIf(node.Else)))
}

// isConstant reports whether a loop's condition always has the given value.
func isConstant(condition flow, value bool) bool {
	if len(condition.commands) == 0 {
		return false
	}
	command := condition.commands[len(condition.commands)-1]
	switch command.Program() {
	case "true", ":", "sleep":
		return value && len(condition.commands) == 1
	case "false":
		return !value
	case "[", "test":
		return value && !slices.ContainsFunc(command.Words[1:], func(word string) bool { return !slices.Contains([]string{"1", "true", "]", "=", "-eq"}, word) })
	}
	return false
}

func leavesLoop(command *Command) bool { return wordSet(" break return exit ").has(command.Program()) }

// analyzeItemLoop is for a loop over a list or over lines, whose further iterations remain to be run.
func analyzeItemLoop(body flow, hasConstantCondition bool) flow {
	body.addFollowup(body.getWork())
	visitsAll := !slices.ContainsFunc(body.commands, leavesLoop)
	for _, command := range body.commands {
		command.inItemLoop = command.inItemLoop || visitsAll
	}
	return analyzeLoop(body, hasConstantCondition)
}

func analyzeLoop(body flow, hasConstantCondition bool) flow {
	var interval time.Duration
	for _, command := range body.commands {
		if command.Program() == "sleep" {
			interval = max(interval, ParseSleepDuration(command.Words))
		}
	}
	isEndless := hasConstantCondition && !slices.ContainsFunc(body.commands, leavesLoop)
	isWaitLoop := interval > 0 && !isEndless
	for _, command := range body.commands {
		command.InLoop = true
		command.InEndlessLoop = command.InEndlessLoop || isEndless
		command.InWaitLoop = command.InWaitLoop || isWaitLoop
		if hasConstantCondition {
			command.TimerInterval = max(command.TimerInterval, interval)
		}
	}
	if isWaitLoop {
		return flow{commands: body.commands}
	}
	return flow{commands: body.commands, last: body.last, alwaysLast: body.alwaysLast, isEndless: isEndless}
}

func (a *analyzer) analyzeCall(node *syntax.CallExpr, redirects []*syntax.Redirect) flow {
	if len(node.Args) == 0 {
		a.recordAssignments(node.Assigns)
		return flow{}
	}
	command := newCommand(a.expandWords(node.Args), slices.ContainsFunc(redirects, a.writesFile))
	if command == nil {
		return flow{}
	}
	if body := a.functions[command.Words[0]]; body != nil && a.callDepth < maxCallDepth {
		return a.analyzeFunctionCall(body, command.Words[1:])
	}
	switch arguments := command.Words[1:]; command.Words[0] {
	case ".", "source", "eval":
		if body := a.loadDynamicCode(command); body != nil {
			return a.analyzeFunctionCall(body, a.parameters)
		}
		a.script.RunsDynamicCode = true
	case "trap":
		a.recordTrap(arguments)
	case "shift":
		a.parameters = a.parameters[min(1, len(a.parameters)):]
	case "set":
		a.applySet(arguments)
	}
	result := flow{commands: []*Command{command}, exits: command.IsExec || command.Words[0] == "exit"}
	if command.Work != NoWork && !isBuiltin(command.Program()) {
		result.last = result.commands
		result.alwaysLast = true
	}
	return result
}

func (a *analyzer) analyzeFunctionCall(body *syntax.Stmt, arguments []string) flow {
	callerParameters := a.parameters
	a.parameters = arguments
	a.callDepth++
	result := a.analyzeStatement(body)
	a.callDepth--
	a.parameters = callerParameters
	return result
}
