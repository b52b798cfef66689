package stopplan

import (
	"iter"
	"slices"
	"time"

	"curfew/internal/config"
)

// Graph is the stop order as a directed acyclic graph, and the progress of a shutdown through it.
// Stages are joined by barrier nodes, so its size is linear in the size of the config.
type Graph struct {
	nodes   []*node
	byChild map[config.ChildID]*node
	ready   []*node       // Nodes with no incomplete predecessor that have not been popped.
	epoch   int           // Incremented to invalidate every cached successorTime.
	limit   time.Duration // Of each child's time in the cached values.
}

type node struct {
	child      *config.Child // nil for a barrier.
	successors []*node
	inDegree   int // The number of incomplete predecessors.
	complete   bool

	successorTime time.Duration
	epoch         int
}

// NewGraph returns the stop order of cfg while runningJobs are running.
func NewGraph(cfg *config.Config, runningJobs []*config.Child) *Graph {
	g := &Graph{byChild: make(map[config.ChildID]*node, len(cfg.Children)), epoch: 1, limit: NoLimit}
	for _, child := range cfg.Children {
		g.addNode(child)
	}
	if cfg.StopOrder == nil {
		for _, child := range cfg.Children {
			addEdges(g.byChild[child.ID], g.getNodes(child.Dependencies)...)
		}
	} else {
		g.addStages(cfg.StopOrder)
	}
	if len(runningJobs) > 0 {
		g.moveToFront(runningJobs)
	}
	for _, n := range slices.Backward(g.nodes) {
		if n.inDegree == 0 {
			g.ready = append(g.ready, n)
		}
	}
	return g
}

// addStages orders the configured stages after the children that stop first and the scheduled
// runs that no stage names, and before the once jobs that no stage names.
func (g *Graph) addStages(stopOrder [][]config.ChildID) {
	staged := map[config.ChildID]bool{}
	for _, id := range slices.Concat(stopOrder...) {
		staged[id] = true
	}
	var first, last []config.ChildID
	for _, n := range g.nodes {
		if n.child.StopsFirst || (n.child.Schedule != nil && !staged[n.child.ID]) {
			first = append(first, n.child.ID)
		} else if !staged[n.child.ID] {
			last = append(last, n.child.ID)
		}
	}
	barrier := g.addNode(nil)
	for _, stage := range slices.Concat([][]config.ChildID{first}, stopOrder, [][]config.ChildID{last}) {
		nextBarrier := g.addNode(nil)
		for _, member := range g.getNodes(stage) {
			addEdges(barrier, member)
			addEdges(member, nextBarrier)
		}
		addEdges(barrier, nextBarrier)
		barrier = nextBarrier
	}
}

// moveToFront makes jobs precede all other children. A job's original node becomes a barrier,
// which preserves the order between its predecessors and successors.
func (g *Graph) moveToFront(jobs []*config.Child) {
	others := g.nodes
	barrier := g.addNode(nil)
	addEdges(barrier, others...)
	for _, job := range jobs {
		g.byChild[job.ID].child = nil
		addEdges(g.addNode(job), barrier)
	}
}

func (g *Graph) addNode(child *config.Child) *node {
	n := &node{child: child}
	g.nodes = append(g.nodes, n)
	if child != nil {
		g.byChild[child.ID] = n
	}
	return n
}

func (g *Graph) getNodes(ids []config.ChildID) (nodes []*node) {
	for _, id := range ids {
		nodes = append(nodes, g.byChild[id])
	}
	return nodes
}

func addEdges(predecessor *node, successors ...*node) {
	predecessor.successors = append(predecessor.successors, successors...)
	for _, n := range successors {
		n.inDegree++
	}
}

// popReadyNodes yields each node once, when all of its predecessors are complete.
func (g *Graph) popReadyNodes() iter.Seq[*node] {
	return func(yield func(*node) bool) {
		for len(g.ready) > 0 {
			n := g.ready[0]
			g.ready = g.ready[1:]
			if !yield(n) {
				return
			}
		}
	}
}

// PopReadyChildren yields each child once, when its stop may begin.
func (g *Graph) PopReadyChildren() iter.Seq[*config.Child] {
	return func(yield func(*config.Child) bool) {
		for n := range g.popReadyNodes() {
			if n.child == nil {
				g.completeNode(n)
			} else if !yield(n.child) {
				return
			}
		}
	}
}

// SortChildren returns the children of cfg in stop order.
func SortChildren(cfg *config.Config) (children []*config.Child) {
	g := NewGraph(cfg, nil)
	for child := range g.PopReadyChildren() {
		children = append(children, child)
		g.MarkComplete(child.ID)
	}
	return children
}

// MarkComplete unblocks a child's successors. It has no effect while the child has incomplete
// predecessors, because its successors must wait for those too.
func (g *Graph) MarkComplete(id config.ChildID) {
	if n := g.byChild[id]; n.inDegree == 0 {
		g.completeNode(n)
	}
}

// MarkExited records that a child has exited, whether or not its stop had begun.
func (g *Graph) MarkExited(id config.ChildID) {
	g.MarkComplete(id)
	if !g.byChild[id].complete {
		g.epoch++
	}
}

func (g *Graph) completeNode(n *node) {
	if n.complete {
		return
	}
	n.complete = true
	for _, successor := range n.successors {
		successor.inDegree--
		if successor.inDegree == 0 {
			g.ready = append(g.ready, successor)
		}
	}
}

// NewSuccessorTime returns the SuccessorTime of a child. Results are cached, so getTime may change
// only with a call of MarkExited.
func (g *Graph) NewSuccessorTime(id config.ChildID, getTime func(*config.Child) time.Duration) SuccessorTime {
	return func(limit time.Duration) time.Duration {
		if limit != g.limit {
			g.limit = limit
			g.epoch++
		}
		return g.computePathLength(g.byChild[id], getTime)
	}
}

// Precedes reports whether the stop order has a path from one child to another.
func (g *Graph) Precedes(from, to config.ChildID) bool {
	visited := map[*node]bool{}
	var reachesTarget func(n *node) bool
	reachesTarget = func(n *node) bool {
		if visited[n] {
			return false
		}
		visited[n] = true
		return n == g.byChild[to] || slices.ContainsFunc(n.successors, reachesTarget)
	}
	return slices.ContainsFunc(g.byChild[from].successors, reachesTarget)
}

func (g *Graph) computePathLength(n *node, getTime func(*config.Child) time.Duration) time.Duration {
	if n.epoch == g.epoch {
		return n.successorTime
	}
	n.epoch = g.epoch
	n.successorTime = 0
	for _, successor := range n.successors {
		length := g.computePathLength(successor, getTime)
		if successor.child != nil {
			length += min(getTime(successor.child), g.limit)
		}
		n.successorTime = max(n.successorTime, length)
	}
	return n.successorTime
}

// ComputeCriticalPath returns the largest sum of getTime over any path.
func (g *Graph) ComputeCriticalPath(getTime func(*config.Child) time.Duration) (longest time.Duration) {
	for _, n := range g.byChild {
		longest = max(longest, getTime(n.child)+g.computePathLength(n, getTime))
	}
	return longest
}

// GroupByStage returns children in groups, each of which can stop concurrently once those before it have.
func GroupByStage(cfg *config.Config, children []*config.Child) (stages [][]*config.Child) {
	g := NewGraph(cfg, nil)
	isSelected := map[*node]bool{}
	for _, child := range children {
		isSelected[g.byChild[child.ID]] = true
	}
	stageIndexes := map[*node]int{}
	for n := range g.popReadyNodes() {
		index := stageIndexes[n]
		if isSelected[n] {
			if index == len(stages) {
				stages = append(stages, nil)
			}
			stages[index] = append(stages[index], n.child)
			index++
		}
		for _, successor := range n.successors {
			stageIndexes[successor] = max(stageIndexes[successor], index)
		}
		g.completeNode(n)
	}
	return stages
}
