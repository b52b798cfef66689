package supervise

import (
	"slices"
	"sort"
	"syscall"

	"curfew/internal/config"
	"curfew/signals/routing"
	"curfew/supervise/stopplan"
)

// Explanation is what a shutdown would do to one process. Its Stage counts across all children.
type Explanation struct {
	Child *config.Child
	routing.Explanation
}

// Explain returns what a shutdown by SIGTERM would do now. It changes nothing.
func (s *Supervisor) Explain() (explanations []Explanation) {
	graph := stopplan.NewGraph(s.cfg, s.listRunningJobs())
	for {
		var batch []*child
		for childConfig := range graph.PopReadyChildren() {
			batch = append(batch, s.byID[childConfig.ID])
		}
		if batch == nil {
			break
		}
		for _, c := range batch {
			graph.MarkComplete(c.ID)
		}
		explanations = s.appendExplanations(explanations, slices.DeleteFunc(batch, func(c *child) bool { return c.execution == nil }))
	}
	sort.SliceStable(explanations, func(i, j int) bool { return routing.CompareStages(explanations[i].Stage, explanations[j].Stage) < 0 })
	return explanations
}

// appendExplanations adds children whose stops begin together, after those in explanations.
func (s *Supervisor) appendExplanations(explanations []Explanation, children []*child) []Explanation {
	routers := map[*child]*routing.Stop{}
	inputs := map[*child]routing.Input{}
	var peers []*routing.Stop
	var peerInputs []routing.Input
	for _, c := range children {
		routers[c] = routing.NewStop(s.getRoutingOptions(c, syscall.SIGTERM))
		inputs[c] = s.readChildInput(c)
		if c.OrderedByRole {
			peers = append(peers, routers[c])
			peerInputs = append(peerInputs, inputs[c])
		}
	}
	if len(peers) > 1 {
		routing.OrderStops(peers, peerInputs)
	}
	sort.SliceStable(children, func(i, j int) bool { return routers[children[i]].GetLevel() < routers[children[j]].GetLevel() })
	var stageOffset int
	for i, c := range children {
		if i == 0 || routers[c].GetLevel() != routers[children[i-1]].GetLevel() {
			for _, earlier := range explanations {
				stageOffset = max(stageOffset, earlier.Stage)
			}
		}
		for _, explanation := range routers[c].Explain(inputs[c]) {
			if explanation.Stage != 0 {
				explanation.Stage += stageOffset
			}
			explanations = append(explanations, Explanation{c.Child, explanation})
		}
	}
	return explanations
}

// readChildInput returns a snapshot of a child whose stop has not begun.
func (s *Supervisor) readChildInput(c *child) routing.Input {
	return routing.Input{Roots: s.readRoots(c.execution.tree), MainPID: c.execution.mainPID, Network: s.getNetwork()}
}
