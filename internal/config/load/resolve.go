package load

import (
	"maps"
	"slices"
	"strings"

	"curfew/internal/config"
	"curfew/internal/humanize"
)

// resolver resolves the names by which children refer to each other.
type resolver struct {
	*loader
	byName map[string]*childBuilder
	names  []string
}

// resolveChildren sets Children and StopOrder from the builders that are enabled and selected.
func (l *loader) resolveChildren() {
	r := &resolver{loader: l, byName: map[string]*childBuilder{}}
	r.indexNames()
	for _, child := range l.builders {
		if child.afterValue != nil {
			child.dependencies = r.resolveNames(*child.afterValue, false)
		}
	}
	r.addImplicitDependencies()
	stages := r.resolveStages()
	r.checkSelectionOptions()
	for _, child := range r.findSelected("--except", l.request.Except) {
		child.disabled = true
	}
	if !r.bypassUnawaited() {
		return
	}

	selected := r.selectChildren(l.request.Only)
	isIncluded := func(child *childBuilder) bool {
		return !child.disabled && (selected == nil || selected[child] || child.isCommand())
	}
	listIDs := func(builders []*childBuilder) (ids []config.ChildID) {
		for _, child := range builders {
			if !isIncluded(child) {
				continue
			}
			ids = append(ids, child.ID)
			for i := 1; i < len(child.replicas); i++ {
				ids = append(ids, child.replicas[i].ID)
			}
		}
		return ids
	}
	for i, child := range l.builders {
		if !isIncluded(child) {
			l.DisabledNames = append(l.DisabledNames, child.ID.Name)
			continue
		}
		if child.isCommand() {
			child.dependencies = slices.DeleteFunc(slices.Clone(l.builders[:i]), func(other *childBuilder) bool { return !other.isAwaited() })
		}
		l.Children = append(l.Children, child.buildChildren(listIDs(child.dependencies))...)
		if child.scope.expansionErrors != &l.errs {
			l.errs = append(l.errs, *child.scope.expansionErrors...)
		}
	}
	for _, stage := range stages {
		l.StopOrder = append(l.StopOrder, listIDs(stage))
	}
}

func (r *resolver) indexNames() {
	for _, child := range r.builders {
		if first := r.byName[child.ID.Name]; first != nil && child.ID.Name != "" {
			child.scope.reportErrorf("the name %q is used twice; rename one", child.ID.Name)
		} else if !child.isCommand() {
			r.byName[child.ID.Name] = child
			r.names = append(r.names, child.ID.Name)
		}
	}
	for _, child := range r.builders {
		for _, replica := range child.replicas {
			if other := r.byName[replica.ID.String()]; other != nil {
				other.scope.reportErrorf("the name %q is that of a replica of %q; rename one", other.ID.Name, child.ID.Name)
			}
		}
	}
}

// findSelected returns the builders that the names in an option refer to.
func (r *resolver) findSelected(option string, names []string) (found []*childBuilder) {
	for _, name := range names {
		previousCount := len(found)
		for _, child := range r.builders {
			if !child.isCommand() && (child.ID.Name == name || slices.Contains(child.Aliases, name)) {
				found = append(found, child)
			}
		}
		if len(found) == previousCount {
			(&scope{location: option, errs: &r.errs}).reportErrorf("there is no child %q; %s", name, humanize.FormatSuggestion(name, r.names))
		}
	}
	return found
}

// checkSelectionOptions reports the names that match no child, and the options that the format does not take.
func (r *resolver) checkSelectionOptions() {
	selection := r.request.Selection
	for _, option := range []struct {
		name, key   string
		names       []string
		isSupported bool
	}{
		{"-m", "numprocs", slices.Sorted(maps.Keys(selection.Formation)), r.format != formatSupervisord},
		{"--can-die", "essential = false", selection.CanDie, r.format == formatProcfile},
		{"--auto-restart", `restart = "always"`, selection.AutoRestart, r.format == formatProcfile},
	} {
		if option.names != nil && !option.isSupported {
			r.reportErrorf("%s is for the lines of a Procfile; in this config, set %s", option.name, option.key)
		}
		r.findSelected(option.name, slices.DeleteFunc(slices.Clone(option.names), func(name string) bool { return name == "all" }))
	}
	if selection.BasePort != 0 && r.format != formatProcfile {
		r.reportErrorf("-p is for the lines of a Procfile; in this config, set PORT in a child's environment")
	}
}

// resolveNames returns the children that v, a name or a list of names, refers to.
func (r *resolver) resolveNames(v value, mayBeAbsent bool) (found []*childBuilder) {
	for _, item := range v.decodeList() {
		name := item.decodeString("a child's name")
		if child := r.byName[name]; child != nil && name != "" {
			found = append(found, child)
		} else if name != "" && !mayBeAbsent && !v.hasTooManyErrors() {
			v.reportError("there is no child %q; %s", name, humanize.FormatSuggestion(name, r.names))
		}
	}
	return found
}

// resolveStages decodes stop_order.
func (r *resolver) resolveStages() (stages [][]*childBuilder) {
	if r.orderValue == nil {
		return r.stages
	}
	named := map[*childBuilder]bool{}
	for _, item := range r.orderValue.decodeList() {
		stage := r.resolveNames(item, r.format == formatTOMLDirectory)
		for _, child := range stage {
			if named[child] {
				r.orderValue.reportError("names %q twice; keep one", child.ID.Name)
			}
			named[child] = true
		}
		stages = append(stages, stage)
	}
	var missing []string
	for _, name := range r.names {
		if child := r.byName[name]; !named[child] && name != "" && !child.IsJob && !child.disabled {
			missing = append(missing, name)
		}
	}
	if missing != nil {
		r.orderValue.reportError("leaves out %s; name every child that is not a job", humanize.JoinList(missing, "and"))
	}
	return stages
}

// bypassUnawaited replaces each dependency on a child that nothing waits for with that child's own
// dependencies. It returns false if it finds a cycle.
func (r *resolver) bypassUnawaited() (ok bool) {
	done := map[*childBuilder]bool{}
	var path []string
	var visit func(child *childBuilder) bool
	visit = func(child *childBuilder) bool {
		if finished, seen := done[child]; seen {
			if !finished {
				cycle := append(path[slices.Index(path, child.ID.Name):], child.ID.Name)
				child.scope.reportErrorf("after makes a cycle, %s; break it", strings.Join(cycle, " -> "))
			}
			return finished
		}
		done[child] = false
		path = append(path, child.ID.Name)
		var enabled []*childBuilder
		seen := map[*childBuilder]bool{}
		for _, other := range child.dependencies {
			if !visit(other) {
				return false
			}
			transitiveDependencies := []*childBuilder{other}
			if !other.isAwaited() {
				transitiveDependencies = other.dependencies
			}
			for _, dependency := range transitiveDependencies {
				if !seen[dependency] {
					seen[dependency] = true
					enabled = append(enabled, dependency)
				}
			}
		}
		child.dependencies = enabled
		done[child] = true
		path = path[:len(path)-1]
		return true
	}
	return !slices.ContainsFunc(r.builders, func(child *childBuilder) bool { return !visit(child) })
}

// selectChildren returns the children that --only runs, or nil without it.
func (r *resolver) selectChildren(only []string) map[*childBuilder]bool {
	if only == nil {
		return nil
	}
	option := &scope{location: "--only", errs: &r.errs}
	queue := r.findSelected(option.location, only)
	selected := map[*childBuilder]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		if child := queue[0]; child.disabled {
			option.reportErrorf("%q is not enabled; see its key enabled, and --except", child.ID.Name)
		} else if !selected[child] {
			selected[child] = true
			queue = append(queue, child.dependencies...)
		}
	}
	return selected
}

// addImplicitDependencies makes each child that has no after wait for every child above it, except
// those that wait for it. These children form a chain, so any other child needs only one edge:
// from the first of them that is below both it and every one of them that it waits for.
func (r *resolver) addImplicitDependencies() {
	var chain []*childBuilder
	countAbove := map[*childBuilder]int{} // The number of the chain's children above each child.
	for _, child := range r.builders {
		countAbove[child] = len(chain)
		if child.waitsForAllAbove {
			child.dependencies = slices.Clone(chain[max(len(chain)-1, 0):])
			chain = append(chain, child)
		}
	}
	awaitedCounts := map[*childBuilder]int{}
	var countAwaited func(child *childBuilder) int // The length of the chain's prefix that child is, or waits for.
	countAwaited = func(child *childBuilder) int {
		if child.waitsForAllAbove {
			return countAbove[child] + 1
		}
		if _, isVisited := awaitedCounts[child]; !isVisited {
			awaitedCounts[child] = 0 // A cycle is reported later.
			for _, dependency := range child.dependencies {
				awaitedCounts[child] = max(awaitedCounts[child], countAwaited(dependency))
			}
		}
		return awaitedCounts[child]
	}
	for _, child := range r.builders {
		if index := max(countAbove[child], countAwaited(child)); child.afterValue != nil && index < len(chain) {
			chain[index].dependencies = append(chain[index].dependencies, child)
		}
	}
}
