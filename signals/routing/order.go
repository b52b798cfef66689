package routing

import (
	"math/bits"
	"slices"
	"sort"

	"curfew/internal/sockdiag"
)

// stage is the first criterion of the automatic order.
type stage int

const (
	stageProxy stage = iota
	stageApp
	stageStore
)

// unit is something that has a position in the automatic order: a member, or a whole tree.
type unit struct {
	endpoints
	depth  int // 0 in the foreground, and one more for each level of background job.
	exited bool

	serviceCount  int
	earliestStage stage // Of its services, if each proxy faced outward.
	hasUnsafeData bool  // It has a service that is not a crash-safe store.
	facesOutward  bool
	servers       map[*unit]bool // The units that it has been seen connected to.

	peers        *peerSet // The units that it was last ordered with.
	predecessors []*group
	level        int // The length of the longest chain of its predecessors.
}

// peerSet identifies one call of orderUnits.
type peerSet struct{ owner *member }

func (u *unit) addService(service *member) {
	serviceStage := stageApp
	switch service.program.kind {
	case kindProxy:
		serviceStage = stageProxy
	case kindStore, kindHelper:
		serviceStage = stageStore
	}
	if u.serviceCount == 0 || serviceStage < u.earliestStage {
		u.earliestStage = serviceStage
	}
	u.serviceCount++
	u.hasUnsafeData = u.hasUnsafeData || !service.program.isCrashSafe
	if u != &service.unit {
		u.addEndpoints(service.endpoints)
	}
}

func (u *unit) getStage() stage {
	if u.serviceCount == 0 || (u.earliestStage == stageProxy && !u.facesOutward) {
		return stageApp
	}
	return u.earliestStage
}

// exposure is who can connect to a unit.
type exposure int

const (
	exposureNone exposure = iota
	exposureLocal
	exposureOutward
)

func (u *unit) getExposure() exposure {
	switch {
	case u.facesOutward:
		return exposureOutward
	case len(u.listeners) > 0:
		return exposureLocal
	}
	return exposureNone
}

// group is a set of units that the order does not distinguish. Ordering groups keeps the cost
// linear for a script that starts thousands of workers.
type group struct {
	groupKey
	units []*unit
}

type groupKey struct {
	stage    stage
	exposure exposure
	depth    int
	// A set of servers is a bit mask, in which each server has one bit.
	serverBit, serverMask uint64
}

const (
	// maxGroups is the size of the bit masks in orderUnits.
	maxGroups = 64
	// maxOrderedDepth keeps the number of groups without connections below maxGroups.
	maxOrderedDepth = 4
)

func (g *group) hasLiveUnit() bool {
	for len(g.units) > 0 && g.units[0].exited {
		g.units = g.units[1:]
	}
	return len(g.units) > 0
}

// precedenceRules are in order of priority. A rule does not apply where it would close a cycle.
var precedenceRules = []func(a, b groupKey) bool{
	func(a, b groupKey) bool { return a.stage < b.stage },
	func(a, b groupKey) bool { return a.serverMask&b.serverBit != 0 },
	func(a, b groupKey) bool {
		return a.stage == stageApp && a.exposure == exposureOutward && b.exposure == exposureLocal
	},
	func(a, b groupKey) bool { return a.stage == stageApp && a.depth < b.depth },
}

// orderUnits sets the predecessors of each unit.
func orderUnits(units []*unit, network *Network) {
	if len(units) > 1 {
		connectUnits(units, network)
	}
	groups := groupUnits(units, true)
	if len(groups) > maxGroups {
		groups = groupUnits(units, false)
	}
	connected := make(closure, len(groups))
	for a, b := range listPairs(groups, precedenceRules[1]) {
		connected.addEdge(a, b)
	}
	precedes := make(closure, len(groups))
	for _, rule := range precedenceRules {
		for a, b := range listPairs(groups, rule) {
			isConnectionCycle := connected.hasPath(a, b) && connected.hasPath(b, a)
			if !isConnectionCycle && !precedes.hasPath(b, a) {
				precedes.addEdge(a, b)
			}
		}
	}
	levels := precedes.computeLevels()
	for b, successor := range groups {
		var predecessors []*group
		for a, predecessor := range groups {
			if precedes.hasPath(a, b) {
				predecessors = append(predecessors, predecessor)
			}
		}
		for _, u := range successor.units {
			u.predecessors = predecessors
			u.level = levels[b]
		}
	}
}

// listPairs yields the indexes of each two different groups for which rule holds.
func listPairs(groups []*group, rule func(a, b groupKey) bool) func(yield func(a, b int) bool) {
	return func(yield func(a, b int) bool) {
		for a := range groups {
			for b := range groups {
				if a != b && rule(groups[a].groupKey, groups[b].groupKey) && !yield(a, b) {
					return
				}
			}
		}
	}
}

// connectUnits records which units face outward, and which are clients of which.
func connectUnits(units []*unit, network *Network) {
	socketOwners := map[uint32]*unit{}
	for _, u := range units {
		for inode := range u.sockets {
			socketOwners[inode] = u
		}
	}
	for _, server := range units {
		server.facesOutward = server.facesOutward || slices.ContainsFunc(server.listeners, (*sockdiag.Socket).ListensOutward)
		for _, accepted := range network.listAccepted(server.listeners) {
			switch client := socketOwners[network.findClientInode(accepted)]; {
			case client == nil:
				server.facesOutward = server.facesOutward || accepted.IsTCP() || server.earliestStage == stageProxy
			case client != server:
				if client.servers == nil {
					client.servers = map[*unit]bool{}
				}
				client.servers[server] = true
			}
		}
	}
}

func groupUnits(units []*unit, usesConnections bool) (groups []*group) {
	serverBits := map[*unit]uint64{}
	serverMasks := map[*unit]uint64{}
	for _, client := range units {
		for server := range client.servers {
			if usesConnections && !server.exited && server.getStage() == client.getStage() {
				if serverBits[server] == 0 {
					serverBits[server] = 1 << len(serverBits)
				}
				serverMasks[client] |= serverBits[server]
			}
		}
	}
	byKey := map[groupKey]*group{}
	for _, u := range units {
		key := groupKey{u.getStage(), u.getExposure(), min(u.depth, maxOrderedDepth), serverBits[u], serverMasks[u]}
		if byKey[key] == nil {
			byKey[key] = &group{groupKey: key}
			groups = append(groups, byKey[key])
		}
		byKey[key].units = append(byKey[key].units, u)
	}
	return groups
}

// closure is a transitively closed graph. Bit b of element a is set if a path leads from a to b.
type closure []uint64

func (c closure) hasPath(a, b int) bool { return c[a]&(1<<b) != 0 }

func (c closure) addEdge(a, b int) {
	for i := range c {
		if i == a || c.hasPath(i, a) {
			c[i] |= 1<<b | c[b]
		}
	}
}

// computeLevels returns the length of the longest path to each node of an acyclic graph.
func (c closure) computeLevels() []int {
	nodes := make([]int, len(c))
	for i := range nodes {
		nodes[i] = i
	}
	// A node has more successors than any of its successors has.
	sort.Slice(nodes, func(i, j int) bool { return bits.OnesCount64(c[nodes[i]]) > bits.OnesCount64(c[nodes[j]]) })
	levels := make([]int, len(c))
	for _, a := range nodes {
		for b := range c {
			if c.hasPath(a, b) {
				levels[b] = max(levels[b], levels[a]+1)
			}
		}
	}
	return levels
}

// isBlocked reports whether u has to wait for a predecessor.
func (u *unit) isBlocked(timing Timing) bool {
	return slices.ContainsFunc(u.predecessors, func(predecessor *group) bool {
		switch {
		case !predecessor.hasLiveUnit():
			return false
		case u.getStage() == stageApp && predecessor.stage == stageProxy: // A long poll ends only when its app is signalled.
			return timing.Now < timing.ShortDeadline
		case u.getStage() == stageStore && u.hasUnsafeData:
			// It must save its data before the platform's SIGKILL. But the foreground command of
			// its script may be using a stop timeout that is longer than the default.
			isBehindForeground := u.depth > 0 && predecessor.depth == 0
			return isBehindForeground || !timing.isEscalated()
		}
		return true
	})
}
