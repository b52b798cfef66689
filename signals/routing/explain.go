package routing

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"syscall"

	"curfew/internal/procfs"
)

// Explanation is what a stop would do to one process.
type Explanation struct {
	Process *procfs.Process
	Role    string
	Stage   int            // From 1, within its tree; 0 if it has no position in the order.
	Signal  syscall.Signal // 0 if it is left to another process, or to finish.

	RequestCount int
	IsDrained    bool // Its signal waits for its requests.
}

// Explain classifies and orders the tree as Advance would. The Stop must not be advanced afterwards.
func (s *Stop) Explain(input Input) (explanations []Explanation) {
	p := &pass{Stop: s, Input: input}
	p.signalDirectTargets()
	for _, delivery := range p.result.Deliveries {
		explanations = append(explanations, Explanation{Process: delivery.Process, Role: "app", Stage: 1, Signal: delivery.Signal})
	}
	firstStage := min(len(explanations), 1) + 1
	s.classify(input, !s.options.IsImmediate)
	p.indexMembers()
	explanations = append(explanations, p.explainOwned(nil, firstStage)...)
	sort.SliceStable(explanations, func(i, j int) bool { return CompareStages(explanations[i].Stage, explanations[j].Stage) < 0 })
	return explanations
}

// CompareStages sorts stage 0 last.
func CompareStages(a, b int) int { return cmp.Compare(cmp.Or(a, math.MaxInt), cmp.Or(b, math.MaxInt)) }

// GetLevel returns the number of stages of other trees that OrderStops put before this tree.
func (s *Stop) GetLevel() int { return s.summary.level }

// explainOwned gives the members of an owner the owner's stage.
func (p *pass) explainOwned(owner *member, firstStage int) (explanations []Explanation) {
	if owner != nil && owner.runsExitTrap {
		p.suspendExitTrapScript(owner)
	}
	eligible := p.listEligible(owner)
	p.orderMembers(eligible, owner)
	for _, m := range p.owned[owner] {
		if m.isDirectTarget {
			continue
		}
		e := Explanation{Process: m.Process, Role: m.getRoleName()}
		if m.isWork() && m.role != roleLogReader {
			e.Stage = firstStage + m.level
			_, e.RequestCount = listRequests(&m.unit, m.listeners, p.Network)
		}
		if e.Stage != 0 && m.role != roleTask && slices.Contains(eligible, m) {
			e.Signal = m.signal
			listeners, need := planDrain(m)
			_, count := listRequests(&m.unit, listeners, p.Network)
			e.IsDrained = count > 0 && p.applyDrainMode(need) != finishesRequests
		}
		explanations = append(explanations, e)
		explanations = append(explanations, p.explainOwned(m, e.Stage)...)
	}
	return explanations
}

func (m *member) getRoleName() string {
	switch {
	case m.runsExitTrap:
		return "wrapper"
	case m.role != roleService:
		return [...]string{roleTask: "task", roleWrapper: "wrapper", roleTrapScript: "trap script", roleKeepAlive: "keep-alive", roleLogReader: "log reader"}[m.role]
	}
	switch m.program.kind {
	case kindProxy:
		return "proxy"
	case kindStore:
		return "store"
	case kindHelper:
		return "helper"
	case kindSupervisor:
		return "supervisor"
	}
	return "app"
}
